package fs

import (
	"sync"

	"madfs/madstack/query"
	"madfs/verbs/mad"
)

// entry is a result as it waits, kept as a MAD so that any form can be read from it.
type entry struct {
	query.Result
	cost    int32
	dropped int32          // not 0: the entry is an overrun, and has no Result
	packet  [mad.Size]byte // holds the MAD, unless that is longer
}

// spareEntries spares a batch that is being read half of its garbage.
var spareEntries = sync.Pool{New: func() any { return new(entry) }}

// newEntry copies a result.
func newEntry(result *query.Result, cost int) *entry {
	e := spareEntries.Get().(*entry)
	e.Result, e.cost, e.dropped = *result, int32(cost), 0
	if e.MAD != nil {
		e.MAD = append(e.packet[:0], e.MAD...)
	}
	return e
}

// recycle is for an entry that has been read. Other readers may still hold a table's rows.
func (e *entry) recycle() {
	if !e.Table && len(e.MAD) <= mad.Size {
		spareEntries.Put(e)
	}
}

// item is a run of an entry's records. A table has one for each row, then its last.
type item struct {
	*entry
	from, to int32
}

func (i item) isLast() bool { return int(i.to) > i.Rows() }

// receipt adds up items that have been read to their end.
type receipt struct {
	items, requests, cost int
	unsolicited           tally
}

func (r *receipt) add(i item) {
	r.items++
	if !i.isLast() || i.dropped != 0 {
		return
	}
	r.cost += int(i.cost)
	if i.Status == query.StatusRequest {
		r.unsolicited.count++
		r.unsolicited.cost += int(i.cost)
	} else {
		r.requests++
	}
}
