package mad

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Speed is the speed of one lane. A faster one is greater; 0 is unknown.
type Speed uint8

// The speeds.
const (
	SpeedSDR Speed = iota + 1
	SpeedDDR
	SpeedQDR
	SpeedFDR10
	SpeedFDR
	SpeedEDR
	SpeedHDR
	SpeedNDR
	SpeedXDR
)

// speedGroup is a set of speeds that share their Supported, Enabled and Active fields.
type speedGroup uint8

const (
	baseSpeeds speedGroup = iota
	mellanoxSpeeds
	extendedSpeeds
	extendedSpeeds2
)

// speeds is the one table of speeds. Within a group they take bits in order.
var speeds = [...]struct {
	name          string
	bitsPerSecond uint64 // of data, on one lane
	group         speedGroup
	bit           uint64
	mask, mask2   uint64 // the capabilities of a port that supports it
}{
	0:          {name: "unknown"},
	SpeedSDR:   {"SDR", 2e9, baseSpeeds, 1, 0, 0},
	SpeedDDR:   {"DDR", 4e9, baseSpeeds, 2, 0, 0},
	SpeedQDR:   {"QDR", 8e9, baseSpeeds, 4, 0, 0},
	SpeedFDR10: {"FDR10", 10e9, mellanoxSpeeds, 1, 0, 0},
	SpeedFDR:   {"FDR", 14_062_500_000 * 64 / 66, extendedSpeeds, 1, capExtendedSpeeds, 0},
	SpeedEDR:   {"EDR", 25e9, extendedSpeeds, 2, capExtendedSpeeds, 0},
	SpeedHDR:   {"HDR", 50e9, extendedSpeeds, 4, capExtendedSpeeds | capMask2, cap2HDR},
	SpeedNDR:   {"NDR", 100e9, extendedSpeeds, 8, capExtendedSpeeds | capMask2, cap2NDR},
	SpeedXDR:   {"XDR", 200e9, extendedSpeeds2, 1, capExtendedSpeeds | capMask2, cap2ExtendedSpeeds2 | cap2XDR},
}

func (s Speed) known() Speed {
	if s > SpeedXDR {
		return 0
	}
	return s
}

func (s Speed) String() string { return speeds[s.known()].name }

func speedSet(group speedGroup) *enumeration {
	var names []string
	for _, speed := range speeds[SpeedSDR:] {
		if speed.group == group {
			names = append(names, speed.name)
		}
	}
	return setOf(names...)
}

// Width is a link's number of lanes; 0 is unknown.
type Width uint8

// widths is in the order of their bits in PortInfo.
var widths = [...]Width{1, 4, 8, 12, 2}

func (w Width) String() string { return strconv.Itoa(int(w)) + "x" }

func widthSet() *enumeration {
	var names []string
	for _, width := range widths {
		names = append(names, width.String())
	}
	return setOf(names...)
}

// Rate is a link's width and speed. The zero Rate is that of a link that is down.
type Rate struct {
	Width Width
	Speed Speed
}

// ParseRate reads a rate such as 4xNDR, in any letter case.
func ParseRate(text string) (Rate, error) {
	if x := strings.IndexAny(text, "xX"); x > 0 {
		lanes, err := strconv.ParseUint(text[:x], 10, 8)
		for speed := SpeedSDR; speed <= SpeedXDR && err == nil; speed++ {
			if strings.EqualFold(text[x+1:], speeds[speed].name) && slices.Contains(widths[:], Width(lanes)) {
				return Rate{Width(lanes), speed}, nil
			}
		}
	}
	return Rate{}, fmt.Errorf("%s is not a link rate: write 1x, 2x, 4x, 8x or 12x and a speed from SDR to XDR, as in 4xNDR", quote(text))
}

// AppendTo appends the rate as [ParseRate] reads it, or "unknown" if either part is.
func (r Rate) AppendTo(dst []byte) []byte {
	if r.BitsPerSecond() == 0 {
		return append(dst, speeds[0].name...)
	}
	return append(append(AppendDecimal(dst, uint64(r.Width)), 'x'), r.Speed.String()...)
}

func (r Rate) String() string { return string(r.AppendTo(nil)) }

// BitsPerSecond returns the data rate, which leaves out the line code's overhead.
func (r Rate) BitsPerSecond() uint64 { return uint64(r.Width) * speeds[r.Speed.known()].bitsPerSecond }
