package query

import (
	"time"

	"madfs/verbs/mad"
)

const portGUIDLife = 10 * time.Second

// portGUIDCache remembers what the fabric said of targets that the key files do
// not place. It is emptied as a whole, which also bounds it.
type portGUIDCache struct {
	guids   map[Target]mad.GUID
	started time.Time
}

func (c *portGUIDCache) current() map[Target]mad.GUID {
	if time.Since(c.started) > portGUIDLife {
		c.guids, c.started = map[Target]mad.GUID{}, time.Now()
	}
	return c.guids
}

// chooseKey puts the target port's own key, and no other's, into the request.
func (o *operation) chooseKey() {
	port := o.session.port
	if port.keys == nil || o.hasKey || o.raw || o.session.config.Guest {
		o.findPort()
		return
	}
	class := o.send.MAD.Class()
	if class.IsSMP() {
		class = mad.ClassSubn
	}
	tables := port.keys.current()
	keys := tables.keys[class]
	if len(keys) == 0 {
		o.findPort()
		return
	}
	o.findPortGUID(tables, func(guid mad.GUID) {
		o.send.MAD.SetKey(keys[guid])
		o.findPort()
	})
}

// findPortGUID trusts the key files first, then the SA, and last the port itself.
// It gives 0 for a port whose word contradicts the files.
func (o *operation) findPortGUID(tables *keyTables, then func(mad.GUID)) {
	via, cache := o.via(), &o.session.port.portGUIDs
	guid, known := tables.locate(o.info().PortGUID, via)
	if !known {
		guid, known = cache.current()[via]
	}
	if known {
		then(guid)
		return
	}

	learn := func(guid uint64) {
		cache.current()[via] = mad.GUID(guid)
		then(mad.GUID(guid))
	}
	askPort := func() {
		o.need(&Request{Attr: mad.NodeInfo, Key: new(mad.Key)}, "with no key, to choose the port's key", func(nodeInfo []byte) {
			if claimed := nodeInfoPortGUID.Get(nodeInfo); tables.placeElsewhere(mad.GUID(claimed), via) {
				learn(0)
			} else {
				learn(claimed)
			}
		})
	}
	if via.kind != ByLID {
		askPort()
		return
	}
	r := &Request{Attr: mad.NodeRecord, Data: make([]byte, mad.NodeRecord.Size), Named: []*mad.Field{recordLID}}
	recordLID.Set(r.Data, uint64(via.lid))
	o.ask(r, func(result *Result) {
		if result.Status == StatusOK && recordLID.Equal(result.Payload(), r.Data) {
			learn(recordPortGUID.Get(result.Payload()))
		} else {
			askPort()
		}
	})
}
