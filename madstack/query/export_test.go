package query

import "fmt"

// LeftBehind names whatever the port and its sessions still hold for requests. When
// none is outstanding it must be empty.
func LeftBehind(p *Port, sessions ...*Session) (names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	note := func(name string, count int) {
		if count != 0 {
			names = append(names, fmt.Sprint(name, "=", count))
		}
	}
	note("runnable", p.runnable.Len())
	note("finished", len(p.finished))
	note("unfiled", p.order.unfiled.Len())
	note("node queues", len(p.order.nodes))
	for _, known := range p.capabilities {
		note("waiting for capabilities", len(known.waiting))
	}
	for _, s := range append(sessions, p.shared) {
		for o := s.first; o != nil; o = o.later {
			note("request "+o.id+" in stage+1", int(o.stage)+1)
		}
		note("ids", len(s.ids.byID))
		note("changes", s.order.changes)
		note("readers", len(s.order.readers))
		note("lookups", len(s.lookups.waiting))
		note("children", s.backlog.asking)
		note("backlog", s.backlog.waiting.Len())
	}
	return names
}
