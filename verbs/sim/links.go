package sim

import (
	"slices"

	"madfs/verbs/mad"
)

// linkSetting is the three fields in which a port states a width or a group of speeds.
type linkSetting struct {
	supported, enabled, active *mad.Field
	all, none                  uint64 // the values of enabled that mean these; 0 if there is none
}

func linkSettingOf(a *mad.Attribute, prefix, suffix string, all, none uint64) linkSetting {
	field := func(role string) *mad.Field { return a.MustField(prefix + role + suffix) }
	return linkSetting{field("Supported"), field("Enabled"), field("Active"), all, none}
}

var (
	linkSettings = [...]linkSetting{
		linkSettingOf(mad.PortInfo, "LinkWidth", "", 255, 0),
		linkSettingOf(mad.PortInfo, "LinkSpeed", "", 15, 0),
		linkSettingOf(mad.PortInfo, "LinkSpeedExt", "", 31, 30),
		linkSettingOf(mad.PortInfo, "LinkSpeedExt", "2", 0, 0),
	}
	fdr10Setting = linkSettingOf(mad.MellanoxPortInfo, "LinkSpeed", "", 0, 0)
)

// powerOn gives a port its first state. One without a cable can do its node's best.
func (p *port) powerOn(nodeBest mad.Rate) {
	active, best := p.cable, p.cable
	if p.peer == nil {
		best = nodeBest
	}
	if p.number == 0 {
		active = best
	}
	if best.Width == 1 { // no port is made so: the link has lost lanes
		best.Width = 4
	}
	mad.SetRate(p.info[:], p.mellanox[:], active, best)
	if p != p.endpoint() {
		piCapabilities.Set(p.info[:], 0)
		piCapabilities2.Set(p.info[:], 0)
	}
	p.setUp(p.peer != nil || p.number == 0)
}

// setUp shows the link's state. The subnet manager makes a link active at once.
func (p *port) setUp(up bool) {
	state, physical := mad.PortDown, mad.PhysPolling
	if up {
		state, physical = mad.PortActive, mad.PhysLinkUp
	} else if p.disabled {
		physical = mad.PhysDisabled
	}
	p.up = up
	piState.Set(p.info[:], uint64(state))
	piPhysState.Set(p.info[:], uint64(physical))
}

func (p *port) canTrain() bool { return !p.disabled && !p.unlinked && !p.node.unplugged() }

// retrain takes p's link down, and up again if both ends allow it.
func (f *Fabric) retrain(p *port) {
	f.unsettled = true
	if p.peer == nil {
		p.setUp(false)
		return
	}
	rate := negotiate(p, p.peer)
	wasUp, up := p.up, rate != mad.Rate{} && p.canTrain() && p.peer.canTrain()
	f.reroute = f.reroute || up != wasUp
	for _, end := range [...]*port{p, p.peer} {
		end.setUp(up)
		if up {
			end.runAt(rate)
		}
		if wasUp {
			end.counters.add(linkDowned, 1)
		}
		if n := end.node; n.isSwitch && (up || wasUp) && !slices.Contains(f.trapping, n) {
			siStateChange.Set(n.switchInfo[:], 1)
			f.trapping = append(f.trapping, n)
		}
	}
}

// negotiate returns the best rate that both ends have enabled, or the zero Rate.
func negotiate(a, b *port) mad.Rate {
	var offers [2]block
	for _, setting := range linkSettings {
		setting.supported.Set(offers[0][:], setting.enabled.Get(a.info[:]))
		setting.supported.Set(offers[1][:], setting.enabled.Get(b.info[:]))
	}
	rate := mad.BestRate(offers[0][:], offers[1][:])
	if rate.Speed == mad.SpeedQDR && fdr10Setting.enabled.Get(a.mellanox[:])&fdr10Setting.enabled.Get(b.mellanox[:]) != 0 {
		rate.Speed = mad.SpeedFDR10
	}
	rate.Width = min(rate.Width, a.cable.Width)
	return rate
}

func (p *port) runAt(rate mad.Rate) {
	var info, mellanox block
	mad.SetRate(info[:], mellanox[:], rate, rate)
	for _, setting := range linkSettings {
		setting.active.Copy(p.info[:], info[:])
	}
	fdr10Setting.active.Copy(p.mellanox[:], mellanox[:])
}

func (p *port) rate() mad.Rate { return mad.ActiveRate(p.info[:], p.mellanox[:]) }

var linkTrap = withValues(mad.Notice, map[string]uint64{
	"IsGeneric": 1, "Type": 1, "ProducerType": uint64(mad.NodeSwitch), "TrapNumber": 128,
})

// sendLinkTrap sends trap 128 to the LID that the switch has for its manager.
func (f *Fabric) sendLinkTrap(n *node) {
	from := &n.ports[0]
	pkt := f.newPacket(nil)
	pkt.envelope = envelope{source: from.lid, dest: mad.LID(piSMLID.Get(from.info[:]))}
	pkt.mad.Init(mad.ClassSubn, mad.MethodTrap, mad.Notice.ID, 0)
	f.admin.activity++
	pkt.mad.SetTID(mad.TID(f.admin.activity))
	notice := pkt.mad.Payload()
	copy(notice, linkTrap)
	noticeIssuer.Set(notice, uint64(from.lid))
	noticeSwitch.Set(notice, uint64(from.lid))
	f.transmit(pkt, from)
}
