package profile

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/pkg/errors"
)

// PortRange is the ports from From to To, both included.
type PortRange struct{ From, To uint16 }

// UnmarshalText reads PORT or FROM-TO.
func (r *PortRange) UnmarshalText(text []byte) (err error) {
	r.From, r.To, err = parseRange(trim(text), parsePort)
	return err
}

// MarshalText is the inverse of UnmarshalText.
func (r PortRange) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (r PortRange) String() string { return formatRange(r.From, r.To) }

// IDRange is the user or group IDs from From to To, both included.
type IDRange struct{ From, To uint32 }

// UnmarshalText reads ID or FROM-TO.
func (r *IDRange) UnmarshalText(text []byte) (err error) {
	r.From, r.To, err = parseRange(trim(text), parseID)
	return err
}

// MarshalText is the inverse of UnmarshalText.
func (r IDRange) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (r IDRange) String() string { return formatRange(r.From, r.To) }

// Mark is the bits of a packet mark that Mask selects. The zero Mark is one left out.
type Mark struct{ Value, Mask uint32 }

// UnmarshalText reads VALUE or VALUE/MASK, each in decimal or as 0x….
func (m *Mark) UnmarshalText(text []byte) error {
	s := fold(text)
	valueText, maskText, masked := strings.Cut(s, "/")
	if !masked {
		maskText = "0xffffffff"
	}
	value, valueOK := parseBits(valueText)
	mask, maskOK := parseBits(maskText)
	switch {
	case !valueOK || !maskOK:
		return errors.Errorf("%q is not a mark: write VALUE or VALUE/MASK in 32 bits, such as 0x1107 or 0x100/0xf00", s)
	case mask == 0:
		return errors.Errorf("%q has an empty mask, which selects no bit: leave the mask out to use all 32", s)
	case value&^mask != 0:
		return errors.Errorf("%q has value bits outside its mask: widen the mask to %#x", s, value|mask)
	}
	*m = Mark{value, mask}
	return nil
}

// MarshalText is the inverse of UnmarshalText.
func (m Mark) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

func (m Mark) String() string {
	if m.Mask == math.MaxUint32 {
		return fmt.Sprintf("%#x", m.Value)
	}
	return fmt.Sprintf("%#x/%#x", m.Value, m.Mask)
}

// MarkBits selects the bits of a mark to copy.
type MarkBits uint32

// UnmarshalText reads true, for all 32, false, or a mask.
func (b *MarkBits) UnmarshalText(text []byte) error {
	s := fold(text)
	mask, isMask := parseBits(s)
	all, isBool := parseBool(s)
	if !isMask && !isBool {
		return errors.Errorf("%q does not say which bits to copy: write true for all, or a mask such as 0xff00", s)
	}
	if all {
		mask = math.MaxUint32
	}
	*b = MarkBits(mask)
	return nil
}

// MarshalText is the inverse of UnmarshalText.
func (b MarkBits) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

func (b MarkBits) String() string {
	if b == math.MaxUint32 {
		return "true"
	}
	return fmt.Sprintf("%#x", uint32(b))
}

// Clamp is a maximum segment size: either what fits the route's MTU, or Size.
type Clamp struct {
	PMTU bool
	Size uint16
}

// The kernel's least MSS, and what is left of the largest IPv6 packet.
const minMSS, maxMSS = 88, 65475

// UnmarshalText reads "pmtu" or a size.
func (c *Clamp) UnmarshalText(text []byte) error {
	s := fold(text)
	size, ok := parseDecimal[uint16](s, minMSS, maxMSS)
	if !ok && s != "pmtu" {
		return errors.Errorf("%q is not a segment size: write pmtu, or a number from %d to %d", s, minMSS, maxMSS)
	}
	*c = Clamp{PMTU: !ok, Size: size}
	return nil
}

// MarshalText is the inverse of UnmarshalText.
func (c Clamp) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

func (c Clamp) String() string {
	if c.PMTU {
		return "pmtu"
	}
	return strconv.Itoa(int(c.Size))
}

// Table is the number of a routing table. Zero is one left out.
type Table uint32

const (
	// MainTable is the table that routes are in unless they name another.
	MainTable Table = 254
	// LocalTable comes first, and has the pod's own addresses.
	LocalTable Table = 255
)

// UnmarshalText reads a number, or "main".
func (t *Table) UnmarshalText(text []byte) error {
	s := fold(text)
	n, ok := parseDecimal[Table](s, 1, math.MaxInt32)
	if s == "main" {
		n = MainTable
		ok = true
	}
	if !ok {
		return errors.Errorf("%q is not a routing table: write main, or a number from 1 to %d", s, math.MaxInt32)
	}
	*t = n
	return nil
}

// MarshalText is the inverse of UnmarshalText.
func (t Table) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

func (t Table) String() string {
	if t == MainTable {
		return "main"
	}
	return strconv.FormatUint(uint64(t), 10)
}

// maxID leaves out the last ID, which means "nobody" to the kernel.
const maxID = math.MaxUint32 - 1

func parseID(s string) (uint32, error) {
	id, ok := parseDecimal[uint32](s, 0, maxID)
	if !ok {
		return 0, errors.Errorf("%q is not a user or group ID: write its number, such as 1337", s)
	}
	return id, nil
}

func parsePort(s string) (uint16, error) {
	port, ok := parseDecimal[uint16](s, 1, math.MaxUint16)
	if !ok {
		return 0, errors.Errorf("%q is not a port: write a number from 1 to 65535, or in a match a range such as 8000-8100", s)
	}
	return port, nil
}

type unsigned interface{ ~uint8 | ~uint16 | ~uint32 }

func parseRange[N unsigned](s string, parse func(string) (N, error)) (from, to N, err error) {
	low, high, isRange := strings.Cut(s, "-")
	if !isRange || low == "" || high == "" {
		low = s
		high = s
	}
	if from, err = parse(strings.TrimSpace(low)); err != nil {
		return 0, 0, err
	}
	if to, err = parse(strings.TrimSpace(high)); err != nil {
		return 0, 0, err
	}
	if from > to {
		return 0, 0, errors.Errorf("the range %q runs backwards: write %d-%d", s, to, from)
	}
	return from, to, nil
}

func formatRange[N unsigned](from, to N) string {
	if from == to {
		return fmt.Sprint(from)
	}
	return fmt.Sprintf("%d-%d", from, to)
}

// parseDecimal refuses leading zeros, which other tools read as octal.
func parseDecimal[N unsigned](s string, least, most N) (N, bool) {
	n, err := strconv.ParseUint(s, 10, 32)
	if err != nil || n < uint64(least) || n > uint64(most) || (len(s) > 1 && s[0] == '0') {
		return 0, false
	}
	return N(n), true
}

func parseBits(s string) (uint32, bool) {
	if digits, ok := strings.CutPrefix(s, "0x"); ok {
		n, err := strconv.ParseUint(digits, 16, 32)
		return uint32(n), err == nil
	}
	return parseDecimal[uint32](s, 0, math.MaxUint32)
}

func isDigits(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }
