package profile

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"
)

// Rate is a number of bits in a second, and a whole number of bytes.
type Rate uint64

// The least and the most that a link can be limited to.
const (
	MinRate Rate = 8e3
	MaxRate Rate = 1e12
)

var rateUnits = []struct {
	name string
	bits Rate
}{{"gbit", 1e9}, {"mbit", 1e6}, {"kbit", 1e3}, {"bit", 1}}

// UnmarshalText reads a number and a unit, as tc(8) does. It takes no unit of bytes, since mbps means those to tc and bits to most people.
func (r *Rate) UnmarshalText(text []byte) error {
	s := fold(text)
	for _, unit := range rateUnits {
		digits, hasUnit := strings.CutSuffix(s, unit.name)
		number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
		bytes := math.Round(number * float64(unit.bits) / 8)
		if hasUnit && err == nil && bytes >= float64(MinRate/8) && bytes <= float64(MaxRate/8) {
			*r = 8 * Rate(bytes)
			return nil
		}
	}
	return errors.Errorf("%q is not a rate: write bits in a second, from %s to %s, such as 500kbit or 2.5mbit", s, MinRate, MaxRate)
}

// MarshalText is the inverse of UnmarshalText.
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (r Rate) String() string {
	unit := rateUnits[0]
	for i := 1; r%unit.bits != 0; i++ {
		unit = rateUnits[i]
	}
	return strconv.FormatUint(uint64(r/unit.bits), 10) + unit.name
}

// Duration is a whole number of microseconds.
type Duration time.Duration

// UnmarshalText reads a number and a unit.
func (d *Duration) UnmarshalText(text []byte) error {
	s := fold(text)
	duration, err := time.ParseDuration(s)
	if err != nil || duration < 0 || duration > time.Minute {
		return errors.Errorf("%q is not a time of up to a minute: write it with its unit, such as 50ms or 1.5s", s)
	}
	*d = Duration(duration.Round(time.Microsecond))
	return nil
}

// MarshalText is the inverse of UnmarshalText.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

func (d Duration) String() string { return strings.Replace(time.Duration(d).String(), "µ", "u", 1) }

// Offload is a feature of a link: the kernel's name for one, or ethtool's short name for some.
type Offload string

// offloadGroups has the beginnings of the kernel's names for each short name.
var offloadGroups = map[Offload][]string{
	"rx":  {"rx-checksum"},
	"tx":  {"tx-checksum-"},
	"sg":  {"tx-scatter-gather"},
	"tso": {"tx-tcp-", "tx-tcp6-"},
	"gso": {"tx-generic-segmentation"},
	"gro": nil,
	"lro": nil,
}

// UnmarshalText reads a feature's name, in any case. Only the link knows which long names it has.
func (o *Offload) UnmarshalText(text []byte) error {
	s := fold(text)
	_, short := offloadGroups[Offload(s)]
	if !short && (!isName(s, 32, lowercase, digits+"-_") || !strings.Contains(s, "-")) {
		return errors.Errorf("%q is not an offload: use rx, tx, sg, tso, gso, gro, lro, or a name such as rx-udp-gro-forwarding", s)
	}
	*o = Offload(s)
	return nil
}

// Covers reports whether the offload stands for a feature, given by the kernel's name.
func (o Offload) Covers(feature string) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(feature, prefix) }
	return feature == string(o) || feature == "rx-"+string(o) || slices.ContainsFunc(offloadGroups[o], hasPrefix)
}
