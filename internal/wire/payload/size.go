package payload

import (
	"encoding/json"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// Size counts what the memory of an apply grows with.
type Size struct {
	// Rules are the firewall's, and Addresses those that they match.
	Rules, Addresses int
}

// Plus returns the size of both together.
func (s Size) Plus(other Size) Size {
	return Size{s.Rules + other.Rules, s.Addresses + other.Addresses}
}

// SizeOf measures a spec.
func SizeOf(spec *profile.Spec) (size Size) {
	for _, match := range spec.Matches() {
		size.Rules++
		size.Addresses += len(match.From) + len(match.To)
		if match.Not != nil {
			size.Addresses += len(match.Not.From) + len(match.Not.To)
		}
	}
	return size
}

// Size is SizeOf for a spec that may be too large to decode. It reads the JSON as a stream, and no packed address.
func (e Encoded) Size() (Size, error) {
	text, err := e.text()
	var size Size
	if err == nil {
		err = size.add(json.NewDecoder(text), "", false)
	}
	return size, errors.Wrapf(err, "reading %s", e)
}

// hasRules has the fields of a spec under which each object in a list is a rule.
var hasRules = map[string]bool{"filter": true, "snat": true, "dnat": true, "marks": true, "conntrack": true, "mss": true}

// add counts the next value, which is that of the named field.
func (s *Size) add(tokens *json.Decoder, field string, inRules bool) error {
	token, err := tokens.Token()
	if err != nil {
		return err
	}
	return s.addFrom(token, tokens, field, inRules)
}

func (s *Size) addFrom(first json.Token, tokens *json.Decoder, field string, inRules bool) error {
	if count, ok := first.(float64); ok && (field == "ipv4" || field == "ipv6") {
		s.Addresses += int(count) // of a packedList
	}
	if _, nested := first.(json.Delim); !nested {
		return nil
	}
	for tokens.More() {
		token, err := tokens.Token()
		if err != nil {
			return err
		}
		if first == json.Delim('{') {
			name, _ := token.(string)
			err = s.add(tokens, name, inRules || hasRules[name])
		} else {
			s.countItem(token, field, inRules)
			err = s.addFrom(token, tokens, field, inRules)
		}
		if err != nil {
			return err
		}
	}
	_, err := tokens.Token()
	return err
}

func (s *Size) countItem(first json.Token, list string, inRules bool) {
	switch {
	case !inRules:
	case first == json.Delim('{'):
		s.Rules++
	case list == "from" || list == "to":
		s.Addresses++
	}
}

// IPTablesBytes is the most that an edit of this size was measured to take on iptables. That counts iptables-restore
// and the kernel's copies of the old rules and the new, since all are charged to the container.
func (s Size) IPTablesBytes() int64 { return s.bytes(11<<10, 80<<10) }

// NFTablesBytes is the same for nftables.
func (s Size) NFTablesBytes() int64 { return s.bytes(1280, 40<<10) }

func (s Size) bytes(perAddress, perRule int64) int64 {
	// A list of two addresses or more becomes a set, or a chain, which costs as much as another rule.
	lists := min(s.Rules, s.Addresses/2)
	return perAddress*int64(s.Addresses) + perRule*int64(s.Rules+lists)
}
