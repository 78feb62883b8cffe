package query

import (
	"cmp"
	"sync"

	"github.com/gammazero/deque"

	"madfs/madstack"
	"madfs/verbs/mad"
)

// PortConfig is what all of a port's sessions share.
type PortConfig struct {
	// Keys are used by every session that is not a guest's. It may be nil.
	Keys *Keys
	// NameMap gives nodes names beside their descriptions.
	NameMap map[mad.GUID]string
}

// Port holds what requests on one port have in common: the order of Sets, and what
// is known of the nodes. It needs no closing beyond its core's.
type Port struct {
	core    *madstack.Port
	keys    *Keys
	aliases map[string][]mad.GUID
	shared  *Session // asks on behalf of all sessions
	flush   func()

	// mu guards the port, its sessions and their operations.
	mu           sync.Mutex
	runnable     deque.Deque[func()] // steps put off so that long chains do not recurse
	finished     []outcome
	flushPending bool
	delivering   []outcome // only handlers touch it, and they run one at a time
	order        ordering
	capabilities map[nodeAddress]*capabilities
	portGUIDs    portGUIDCache
}

// outcome is a result on its way to its callback.
type outcome struct {
	done   func(*Result)
	result Result
}

// NewPort prepares core for sessions. A nil config means no keys and no name map.
func NewPort(core *madstack.Port, config *PortConfig) (*Port, error) {
	config = cmp.Or(config, &PortConfig{})
	p := &Port{
		core: core, keys: config.Keys,
		aliases:      map[string][]mad.GUID{},
		capabilities: map[nodeAddress]*capabilities{},
	}
	for guid, name := range config.NameMap {
		p.aliases[name] = append(p.aliases[name], guid)
	}
	p.flush = func() {
		p.mu.Lock()
		p.flushPending = false
		p.unlockInHandler()
	}
	var err error
	p.shared, err = p.Open(&Config{Guest: true})
	return p, err
}

// Core returns the MAD layer beneath the port.
func (p *Port) Core() *madstack.Port { return p.core }

func (p *Port) runSteps() {
	for p.runnable.Len() > 0 {
		p.runnable.PopFront()()
	}
}

// unlock releases mu outside a handler, and has a handler deliver what has finished.
func (p *Port) unlock() {
	p.runSteps()
	if len(p.finished) > 0 && !p.flushPending {
		p.flushPending = true
		p.core.Later(p.flush)
	}
	p.mu.Unlock()
}

// unlockInHandler releases mu and delivers what has finished, while the responses
// that the results point into are still valid.
func (p *Port) unlockInHandler() {
	p.runSteps()
	p.delivering, p.finished = p.finished, p.delivering
	p.mu.Unlock()
	for i := range p.delivering {
		p.delivering[i].done(&p.delivering[i].result)
	}
	clear(p.delivering)
	const worthKeeping = 1024
	if p.delivering = p.delivering[:0]; cap(p.delivering) > worthKeeping {
		p.delivering = nil
	}
}
