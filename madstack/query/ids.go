package query

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	maxIDLength = 255
	// idsAhead is how far ahead of the counter a caller's own numbers are remembered,
	// so that counting skips them even if they have ended by then.
	idsAhead = 4096
)

// idIndex finds outstanding requests by id. A batch that only counts never needs
// to, so byID is built on first use and dropped when nothing is outstanding.
type idIndex struct {
	byID    map[string]*operation
	counted uint64
	taken   map[uint64]struct{}
}

func (s *Session) index() map[string]*operation {
	if s.ids.byID == nil {
		s.ids.byID = map[string]*operation{}
		for o := s.first; o != nil; o = o.later {
			if !o.cancelled {
				s.ids.byID[o.id] = o
			}
		}
	}
	return s.ids.byID
}

// CheckID says what is wrong with the spelling of a request's id, if anything.
func CheckID(id string) error {
	if id == "" || len(id) > maxIDLength {
		return fmt.Errorf("an id has at least 1 and at most %d characters", maxIDLength)
	} else if strings.ContainsFunc(id, notInID) {
		return errors.New("an id may hold only letters, digits and _ . : -")
	}
	return nil
}

func (s *Session) checkID(id string) error {
	if id == "" {
		return nil
	}
	switch err := CheckID(id); {
	case err != nil:
		return err
	case isInboundID(id):
		return fmt.Errorf("id %q has the form kept for received requests, r and digits; choose another", id)
	case s.index()[id] != nil:
		return fmt.Errorf("id %q is outstanding; choose another, or cancel it first", id)
	}
	return nil
}

func notInID(c rune) bool {
	return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && !strings.ContainsRune("_.:-", c)
}

func isInboundID(id string) bool {
	digits, ok := strings.CutPrefix(id, "r")
	return ok && digits != "" && strings.Trim(digits, "0123456789") == ""
}

func (s *Session) assignID(o *operation, id string) string {
	ids := &s.ids
	if id != "" && id[0] >= '1' && id[0] <= '9' {
		if n, err := strconv.ParseUint(id, 10, 64); err == nil && n > ids.counted && n <= ids.counted+idsAhead {
			if ids.taken == nil {
				ids.taken = map[uint64]struct{}{}
			}
			ids.taken[n] = struct{}{}
		}
	}
	for id == "" {
		ids.counted++
		id = strconv.FormatUint(ids.counted, 10)
		if _, taken := ids.taken[ids.counted]; taken || ids.byID[id] != nil {
			delete(ids.taken, ids.counted)
			id = ""
		}
	}
	if ids.byID != nil {
		ids.byID[id] = o
	}
	return id
}

func (s *Session) releaseID(o *operation) {
	if s.ids.byID[o.id] == o {
		delete(s.ids.byID, o.id)
	}
}
