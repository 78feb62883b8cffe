package sim

import (
	"strconv"
	"strings"

	"madfs/verbs/mad"
)

var (
	prDGID = mad.PathRecord.MustField("DGID")
	prSGID = mad.PathRecord.MustField("SGID")
	prDLID = mad.PathRecord.MustField("DLID")
	prSLID = mad.PathRecord.MustField("SLID")
	prPKey = mad.PathRecord.MustField("P_Key")
	prMTU  = mad.PathRecord.MustField("MTU")
	prRate = mad.PathRecord.MustField("StaticRate")

	// prEchoed says nothing about which path is meant, and comes back as given.
	prEchoed  = fieldsOf(mad.PathRecord, "ServiceID", "FlowLabel", "HopLimit", "TClass", "QoSClass", "SL")
	prIgnored = fieldsOf(mad.PathRecord, "NumbPath", "Reversible", "Preference")

	newPath = withValues(mad.PathRecord, map[string]uint64{
		"Reversible": 1, "MTUSelector": exactly, "RateSelector": exactly, "PacketLifeTimeSelector": exactly, "PacketLifeTime": 18,
	})
)

// pathEnd is one end of the paths that a request asks for.
type pathEnd struct {
	port *port // nil for any
	lid  mad.LID
}

// pathRecords gives one path for each pair of ports.
func (f *Fabric) pathRecords(q *query) {
	source, sourceKnown := f.pathEnd(q, prSLID, prSGID)
	dest, destKnown := f.pathEnd(q, prDLID, prDGID)
	for _, field := range prIgnored {
		q.take(field)
	}
	var partition mad.PKey
	if q.take(prPKey) {
		partition = mad.PKey(prPKey.Get(q.wanted)).Partition()
	}
	switch {
	case !sourceKnown || !destKnown:
	case source.port != nil && dest.port != nil:
		f.considerPath(q, source, dest, partition)
	case source.port != nil:
		f.eachEndpoint(q, prDLID, f.nodes, func(p *port) { f.considerPath(q, source, pathEnd{p, p.lid}, partition) })
	case dest.port != nil:
		f.eachEndpoint(q, prSLID, f.nodes, func(p *port) { f.considerPath(q, pathEnd{p, p.lid}, dest, partition) })
	default:
		q.status = mad.StatusSAInsufficientComponents
	}
}

// pathEnd reports false if the request names a port that the manager does not know.
func (f *Fabric) pathEnd(q *query, lid, gid *mad.Field) (end pathEnd, known bool) {
	switch {
	case q.take(lid):
		end.lid = mad.LID(lid.Get(q.wanted))
		end.port = f.portWithLID(end.lid)
	case q.gives(gid):
		if end.port = f.portWithGID(mad.GID(gid.Bytes(q.wanted))); end.port == nil || !end.port.reachable {
			q.status = mad.StatusSAInvalidGID
			return end, false
		}
		end.lid = end.port.lid
	default:
		return end, true
	}
	return end, end.port != nil && end.port.reachable
}

func (f *Fabric) considerPath(q *query, source, dest pathEnd, partition mad.PKey) {
	var pkey mad.PKey
	for _, own := range source.port.pkeys {
		if pkey == 0 && (partition == 0 || own.Partition() == partition) && dest.port.keyThatAdmits(own) != 0 {
			pkey = own
		}
	}
	slowest, mtu := nominalRate(source.port.rate()), uint64(mtu4096)
	arrival := f.forward(source.port, dest.lid, 0, func(out *port) {
		slowest, mtu = min(slowest, nominalRate(out.rate())), min(mtu, piNeighborMTU.Get(out.info[:]))
	})
	if pkey == 0 || arrival == nil {
		return
	}
	record, sgid, dgid := q.blank(), source.port.gid(), dest.port.gid()
	copy(record, newPath)
	copy(prSGID.Bytes(record), sgid[:])
	copy(prDGID.Bytes(record), dgid[:])
	prSLID.Set(record, uint64(source.lid))
	prDLID.Set(record, uint64(dest.lid))
	prPKey.Set(record, uint64(pkey))
	prMTU.Set(record, mtu)
	prRate.Set(record, staticRateUpTo(slowest))
	for _, field := range prEchoed {
		if q.gives(field) {
			field.Copy(record, q.wanted)
		}
	}
	q.consider(record)
}

// nominalRate returns a link's rate in Gb/s as the SA reckons it.
func nominalRate(rate mad.Rate) float64 {
	return float64(rate.Width) * [...]float64{
		mad.SpeedSDR: 2.5, mad.SpeedDDR: 5, mad.SpeedQDR: 10, mad.SpeedFDR10: 10, mad.SpeedFDR: 14,
		mad.SpeedEDR: 25, mad.SpeedHDR: 50, mad.SpeedNDR: 100, mad.SpeedXDR: 200,
	}[rate.Speed]
}

// staticRates holds the Gb/s of each of the SA's rate codes, which are in no order.
var staticRates = func() (rates [64]float64) {
	record := make([]byte, mad.PathRecord.Size)
	for code := range rates {
		prRate.Set(record, uint64(code))
		if number, named := strings.CutSuffix(string(prRate.AppendValue(nil, record)), "Gbps"); named {
			rates[code], _ = strconv.ParseFloat(number, 64)
		}
	}
	return rates
}()

func staticRateUpTo(limit float64) (best uint64) {
	for code, rate := range staticRates {
		if rate <= limit && rate > staticRates[best] {
			best = uint64(code)
		}
	}
	return best
}
