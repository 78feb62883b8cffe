package query

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"madfs/verbs/mad"
	"madfs/verbs/topology"
)

// keyFiles names OpenSM's file of keys for each class that has one.
var keyFiles = map[mad.Class]string{
	mad.ClassSubn: "guid2mkey", mad.ClassCongestion: "guid2cckey", mad.ClassMellanox: "guid2vskey",
}

// The files that say which port a LID or a route leads to. A port that protects its
// reads will not say so itself, and one that does answer could claim another's GUID.
const (
	lidFile       = "guid2lid"
	neighbourFile = "neighbors"
)

const keysRecheck = time.Second

// Keys holds a management key for each port, from OpenSM's cache directory. It
// reads the files again when they change.
type Keys struct {
	dir string

	mu      sync.Mutex
	tables  *keyTables
	stamp   string
	checked time.Time
}

type keyTables struct {
	keys       map[mad.Class]map[mad.GUID]mad.Key
	lids       map[mad.LID]mad.GUID // 0 for a LID that the file gives to several ports
	neighbours map[portEnd]portEnd
	// The ports that each of those two has a place for.
	withLID, withCable map[mad.GUID]bool
}

type portEnd struct {
	guid mad.GUID
	port mad.PortNum
}

// LoadKeys reads guid2mkey, guid2cckey and guid2vskey, of which dir must hold one,
// and guid2lid and neighbors if they are there. Errors never quote a line.
func LoadKeys(dir string) (*Keys, error) {
	if info, err := os.Stat(dir); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s is a file; give the directory that holds guid2mkey", dir)
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	k := &Keys{dir: dir, checked: time.Now()}
	k.stamp = k.currentStamp()
	if k.tables, err = readKeyTables(dir); err != nil {
		return nil, err
	}
	return k, nil
}

func (k *Keys) current() *keyTables {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.checked) < keysRecheck {
		return k.tables
	}
	k.checked = time.Now()
	if stamp := k.currentStamp(); stamp != k.stamp {
		k.stamp = stamp
		if tables, err := readKeyTables(k.dir); err != nil {
			slog.Warn("keeping the keys read earlier", "error", err)
		} else {
			k.tables = tables
		}
	}
	return k.tables
}

// currentStamp changes whenever a file in the directory does.
func (k *Keys) currentStamp() string {
	var stamp strings.Builder
	entries, _ := os.ReadDir(k.dir) // reading the files reports any trouble
	for _, entry := range entries {
		if !isKeyTable(entry.Name()) {
			continue
		}
		if info, err := os.Stat(filepath.Join(k.dir, entry.Name())); err == nil {
			fmt.Fprintln(&stamp, entry.Name(), info.Size(), info.ModTime())
		}
	}
	return stamp.String()
}

func isKeyTable(name string) bool { return strings.HasPrefix(name, "guid2") || name == neighbourFile }

func readKeyTables(dir string) (*keyTables, error) {
	t := &keyTables{
		keys: map[mad.Class]map[mad.GUID]mad.Key{}, lids: map[mad.LID]mad.GUID{}, neighbours: map[portEnd]portEnd{},
		withLID: map[mad.GUID]bool{}, withCable: map[mad.GUID]bool{},
	}
	for class, name := range keyFiles {
		keys := map[mad.GUID]mad.Key{}
		found, err := readNumbers(filepath.Join(dir, name), "0xGUID 0xKEY", []int{64, 64}, func(n []uint64) error {
			if key, repeated := keys[mad.GUID(n[0])]; repeated && key != mad.Key(n[1]) {
				return errors.New("an earlier line gives that port another key") // were the columns swapped, the GUID would be a key
			}
			keys[mad.GUID(n[0])] = mad.Key(n[1])
			return nil
		})
		if err != nil {
			return nil, err
		} else if found {
			t.keys[class] = keys
		}
	}
	if len(t.keys) == 0 {
		return nil, fmt.Errorf("%s holds no guid2mkey, guid2cckey or guid2vskey; OpenSM keeps them in /var/cache/opensm", dir)
	}
	_, lidErr := readNumbers(filepath.Join(dir, lidFile), "0xGUID 0xFIRST_LID 0xLAST_LID", []int{64, 16, 16}, func(n []uint64) error {
		const mostLIDs = 1 << mad.MaxLMC
		for lid := n[1]; lid <= min(n[2], n[1]+mostLIDs-1); lid++ {
			owner := mad.GUID(n[0])
			if other, taken := t.lids[mad.LID(lid)]; taken && other != owner {
				owner = 0
			}
			t.lids[mad.LID(lid)] = owner
		}
		t.withLID[mad.GUID(n[0])] = true
		return nil
	})
	_, neighbourErr := readNumbers(filepath.Join(dir, neighbourFile), "0xGUID:PORT 0xGUID:PORT", []int{64, 8, 64, 8}, func(n []uint64) error {
		t.neighbours[portEnd{mad.GUID(n[0]), mad.PortNum(n[1])}] = portEnd{mad.GUID(n[2]), mad.PortNum(n[3])}
		t.withCable[mad.GUID(n[2])] = true
		return nil
	})
	return t, errors.Join(lidErr, neighbourErr)
}

// readNumbers passes each line of a file, as numbers of the given widths, to each.
func readNumbers(path, form string, bits []int, each func([]uint64) error) (found bool, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer file.Close()
	numbers := make([]uint64, len(bits))
	err = topology.EachLine(file, func(_ int, line string) (err error) {
		text, _, _ := strings.Cut(line, "#")
		words := strings.Fields(strings.ReplaceAll(text, ":", " "))
		if len(words) == 0 {
			return nil
		}
		for i := 0; err == nil && i < min(len(words), len(bits)); i++ {
			numbers[i], err = mad.ParseNumber(words[i], bits[i])
		}
		if err != nil || len(words) != len(bits) {
			return errors.New("expected " + form)
		}
		return each(numbers)
	})
	if err != nil {
		return true, fmt.Errorf("%s, %w", path, err)
	}
	return true, nil
}

// locate returns the port that the files put at a LID or at the end of a route.
func (t *keyTables) locate(local mad.GUID, target Target) (mad.GUID, bool) {
	switch target.kind {
	case ByLID:
		return t.lids[target.lid], t.lids[target.lid] != 0
	case ByRoute:
		return t.walk(local, target.route())
	default:
		return 0, false
	}
}

// placeElsewhere reports whether the files have a place for a port that claims to
// be at a target which they cannot locate.
func (t *keyTables) placeElsewhere(guid mad.GUID, target Target) bool {
	return target.kind == ByLID && t.withLID[guid] || target.kind == ByRoute && t.withCable[guid]
}

// walk follows a route through the subnet manager's record of the cables.
func (t *keyTables) walk(from mad.GUID, route mad.Route) (mad.GUID, bool) {
	for hop := range len(route) {
		next, ok := t.neighbours[portEnd{from, mad.PortNum(route[hop])}]
		if !ok {
			return 0, false
		}
		from = next.guid
	}
	return from, true
}
