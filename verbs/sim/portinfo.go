package sim

import "madfs/verbs/mad"

var (
	piReregister = mad.PortInfo.MustField("ClientReregister")
	// endpointFields are reserved on a switch's external ports.
	endpointFields = []*mad.Field{
		piMKey, piGIDPrefix, piLID, piLMC, piSMLID, piSMSL, piLeasePeriod, piProtectBits,
		piMKeyViolations, piPKeyViolations, piQKeyViolations, mad.PortInfo.MustField("SubnetTimeOut"),
	}
)

func (f *Fabric) servePortInfo(s smp) mad.Status {
	p := s.port(s.mod &^ mad.KnowsExtendedSpeeds)
	if p == nil || s.set && !f.setPortInfo(p, s) {
		return mad.StatusInvalidValue
	}
	s.reply(p.info[:])
	piLocalPort.Set(s.payload, uint64(s.at.number))
	if s.hideKey {
		piMKey.Set(s.payload, 0)
	}
	return 0
}

// setPortInfo applies the whole of a Set, or none of it if any value is invalid.
func (f *Fabric) setPortInfo(p *port, s smp) bool {
	old, wanted := p.info[:], s.payload
	state, physical := mad.PortState(piState.Get(wanted)), mad.PhysState(piPhysState.Get(wanted))
	// Only the link itself goes to Initialize, and the manager has taken it past Armed.
	if state > mad.PortDown || physical > mad.PhysDisabled || p.number == 0 && physical != mad.PhysNoChange ||
		mad.PhysState(piDownDefault.Get(wanted)) > mad.PhysPolling || piOperationalVLs.Get(wanted) > lanes0to7 ||
		piNeighborMTU.Get(wanted) == 0 || piNeighborMTU.Get(wanted) > mtu4096 {
		return false
	}

	next := p.info
	copyWritable(mad.PortInfo, next[:], wanted)
	keep := func(fields ...*mad.Field) {
		for _, field := range fields {
			field.Copy(next[:], old)
		}
	}
	keep(piState, piPhysState, piReregister)
	for _, field := range [...]*mad.Field{piDownDefault, piOperationalVLs} {
		if field.Get(wanted) == 0 {
			keep(field)
		}
	}
	if p != p.endpoint() {
		keep(endpointFields...)
	}
	for i, setting := range linkSettings {
		const firstExtended = 2
		if i >= firstExtended && s.mod&mad.KnowsExtendedSpeeds == 0 || setting.enabled.Get(wanted) == 0 {
			keep(setting.enabled)
		} else if !setting.resolve(next[:]) {
			return false
		}
	}
	lid, lmc := mad.LID(piLID.Get(next[:])), uint8(piLMC.Get(next[:]))
	moved := lid != p.lid || lmc != p.lmc
	if moved && !validLID(lid, lmc) || mad.LID(piSMLID.Get(next[:])) > mad.MaxUnicastLID {
		return false
	}

	p.info, p.lid, p.lmc = next, lid, lmc
	f.unsettled, f.reroute = true, f.reroute || moved
	if physical != mad.PhysNoChange {
		p.disabled = physical == mad.PhysDisabled
	}
	if p.number != 0 && (physical != mad.PhysNoChange || state == mad.PortDown) {
		f.retrain(p)
	}
	return true
}

// resolve turns the enabled field as a Set wrote it into the set that it means, and
// reports whether the port supports that. It takes effect when the link next trains.
func (l linkSetting) resolve(info []byte) bool {
	enabled, supported := l.enabled.Get(info), l.supported.Get(info)
	switch enabled {
	case l.none:
		enabled = 0
	case l.all:
		enabled = supported
	}
	l.enabled.Set(info, enabled)
	return enabled&^supported == 0
}

func serveMellanoxPortInfo(s smp) mad.Status {
	p := s.port(s.mod)
	if p == nil {
		return mad.StatusInvalidValue
	}
	if s.set && mpiSelect.Get(s.payload)&1 != 0 {
		next := p.mellanox
		if fdr10Setting.enabled.Copy(next[:], s.payload); !fdr10Setting.resolve(next[:]) {
			return mad.StatusInvalidValue
		}
		p.mellanox = next
	}
	return s.reply(p.mellanox[:])
}
