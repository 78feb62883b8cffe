package fabric

import (
	"madfs/madstack/query"
	"madfs/verbs/mad"
)

var mellanoxSpeeds = mad.MellanoxPortInfo.MustField("LinkSpeedSupported")

var askMellanoxPort = &question{attr: mad.MellanoxPortInfo, perPort: true, answered: (*sweep).gotMellanoxPort}

// linkInfo is what one end of a cable says of its rate.
type linkInfo struct {
	portInfo [64]byte
	// asked: the port has been asked whether its QDR is really FDR10. Until it has
	// answered, the speed is in doubt.
	asked, inDoubt bool
	supportsFDR10  bool
}

func (s *sweep) noteRate(port *Port, portInfo []byte) {
	port.Rate = mad.ActiveRate(portInfo, nil)
	if s.facts.has(BothEnds) || s.facts.has(Rates) && mad.MayBeFDR10(portInfo) {
		if port.link == nil {
			port.link = &linkInfo{}
		}
		copy(port.link.portInfo[:], portInfo)
		s.tellFDR10(port)
	}
}

// tellFDR10 asks about a cable that reads as QDR. One end tells its speed, but it
// takes both to tell whether it could be FDR10.
func (s *sweep) tellFDR10(port *Port) {
	if port.link == nil || port.link.asked || port.Rate.Speed != mad.SpeedQDR || !port.Node.mellanox || port.Peer == nil {
		return
	}
	if far := port.Peer.link; far == nil || !far.asked || s.facts.has(BothEnds) {
		port.link.asked, port.link.inDoubt = true, true
		s.ask(askMellanoxPort, port)
	}
}

// gotMellanoxPort also takes a refusal, which means that the port has no FDR10.
func (s *sweep) gotMellanoxPort(t *task, result *query.Result) {
	link := t.port.link
	if link.inDoubt = false; result.Status == query.StatusOK {
		t.port.Rate = mad.ActiveRate(link.portInfo[:], result.Payload())
		link.supportsFDR10 = mellanoxSpeeds.Get(result.Payload()) != 0
	}
}

// rateCables gives both ends of each cable what either knows of its rate.
func (s *sweep) rateCables() {
	for _, node := range s.Nodes {
		for i := range node.Ports {
			if port := &node.Ports[i]; port.Leads() {
				s.rateCable(port)
			}
		}
	}
}

func (s *sweep) rateCable(a *Port) {
	b := a.Peer
	if b == nil {
		a.link = nil
		return
	}
	rate := mad.Rate{Width: max(a.Rate.Width, b.Rate.Width), Speed: max(a.Rate.Speed, b.Rate.Speed)}
	var best mad.Rate
	switch {
	case rate.Speed == mad.SpeedQDR && (a.link != nil && a.link.inDoubt || b.link != nil && b.link.inDoubt):
		rate = mad.Rate{}
	case s.facts.has(BothEnds) && a.link != nil && b.link != nil && rate != mad.Rate{}:
		best = mad.BestRate(a.link.portInfo[:], b.link.portInfo[:])
		best = mad.Rate{Width: max(best.Width, rate.Width), Speed: max(best.Speed, rate.Speed)}
		if a.link.supportsFDR10 && b.link.supportsFDR10 {
			best.Speed = max(best.Speed, mad.SpeedFDR10)
		}
	}
	a.Rate, a.Best, a.link = rate, best, nil
	b.Rate, b.Best, b.link = rate, best, nil
}
