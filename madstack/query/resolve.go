package query

import (
	"errors"
	"fmt"
	"slices"

	"madfs/verbs"
	"madfs/verbs/mad"
)

// saGUID is the interface identifier by which a port that needs a GRH reaches the SA.
const saGUID mad.GUID = 0x0200000000000002

// gidHopLimit is for a GRH made with no path record to go by.
const gidHopLimit = 64

var errNoSM = errors.New("no SM: the local port has not been told of one; is a subnet manager running?")

// resolve gives o the address of its target.
func (o *operation) resolve() {
	switch {
	case o.addressed:
		o.resolved()
	case o.target.kind == ByDefault:
		o.resolveDefault()
	case o.target.kind == ByGUID, o.target.kind == ByName:
		o.lookUp()
	default:
		o.reach(o.target)
	}
}

func (o *operation) info() *verbs.Info { return o.session.port.core.Info() }

func (o *operation) resolveDefault() {
	info, class := o.info(), o.send.MAD.Class()
	toSM := class == mad.ClassSA || o.attr != nil && o.attr.ToSM && class == mad.ClassSubn
	switch {
	case info.Unusable != nil:
		o.fail(info.Unusable)
		return
	case class == mad.ClassSubnDirected:
		o.target = ToRoute(mad.Route(o.send.MAD.Hops()))
		o.resolved()
		return
	case toSM && info.Ethernet:
		o.fail(errors.New("no SM: this is a RoCE port, which has no subnet manager or SA"))
		return
	case toSM && !info.SMLID.IsUnicast():
		o.fail(errNoSM)
		return
	case toSM:
		o.target = ToLID(info.SMLID)
		if !o.hasSL {
			o.send.To.SL = info.SMSL
		}
		o.useGRHIfNeeded(info, class, saGUID)
	case class.IsSMP():
		o.target = ToRoute("")
	case info.Ethernet:
		o.target = ToGID(info.GID)
	case !info.LID.IsUnicast():
		o.fail(errNoSM)
		return
	default:
		o.target = ToLID(info.LID)
		o.useGRHIfNeeded(info, class, info.PortGUID)
	}
	o.reach(o.target)
}

func (o *operation) useGRHIfNeeded(info *verbs.Info, class mad.Class, guid mad.GUID) {
	if info.NeedsGRH && !class.IsSMP() {
		o.send.To.GRH = mad.GRH{Present: true, GID: mad.MakeGID(info.GID.Prefix(), guid), HopLimit: gidHopLimit}
	}
}

// reach addresses o to a LID, a route or a GID.
func (o *operation) reach(target Target) {
	if target != o.target {
		o.more().via = target
	}
	switch {
	case target.kind == ByLID && target != o.target && !target.lid.IsUnicast():
		o.fail(fmt.Errorf("the port has no LID (it is listed with %d); is a subnet manager running?", target.lid))
	case target.kind == ByLID:
		o.send.To.LID = target.lid
		o.resolved()
	case target.kind == ByGID:
		o.reachGID(target.gid())
	case o.send.MAD.Class().IsSMP():
		m := o.send.MAD.Padded(&o.session.packet)
		m.SetRoute(target.route())
		o.send.MAD = slices.Clone(m.Trimmed())
		o.resolved()
	default:
		o.need(&Request{Attr: mad.PortInfo}, "to find the LID", func(portInfo []byte) {
			if o.send.To.LID = mad.LID(portInfoLID.Get(portInfo)); o.send.To.LID.IsUnicast() {
				o.resolved()
			} else {
				o.fail(fmt.Errorf("the port has no LID, which class %s needs; is a subnet manager running?", o.send.MAD.Class()))
			}
		})
	}
}

func (o *operation) reachGID(gid mad.GID) {
	info := o.info()
	if info.Ethernet || info.Unusable != nil {
		o.send.To.GRH = mad.GRH{Present: true, GID: gid, HopLimit: gidHopLimit}
		o.resolved()
		return
	}
	r := &Request{Attr: mad.PathRecord, Data: make([]byte, mad.PathRecord.Size), Named: []*mad.Field{pathSGID, pathDGID}}
	copy(pathSGID.Bytes(r.Data), info.GID[:])
	copy(pathDGID.Bytes(r.Data), gid[:])
	o.ask(r, func(result *Result) {
		if result.Status != StatusOK {
			o.fail(asFailure(result.Err, "the SA gave no path to %s", gid))
			return
		}
		path, smp := result.Payload(), o.send.MAD.Class().IsSMP()
		foreign := gid.Prefix() != info.GID.Prefix() && gid.Prefix() != mad.DefaultSubnetPrefix
		if foreign && smp {
			o.fail(fmt.Errorf("%s is in another subnet, and an SMP cannot leave this one", gid))
			return
		}
		if !smp && (foreign || info.NeedsGRH) {
			o.send.To.GRH = mad.GRH{Present: true, GID: gid, HopLimit: uint8(pathHopLimit.Get(path))}
		}
		if !smp && !o.hasSL {
			o.send.To.SL = mad.SL(pathSL.Get(path))
		}
		o.reach(ToLID(mad.LID(pathDLID.Get(path))))
	})
}

// resolved is the step after o has its address.
func (o *operation) resolved() {
	if o.isOrdered() {
		o.identify()
	} else {
		o.chooseKey()
	}
}
