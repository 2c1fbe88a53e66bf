package ruleset

import (
	"math"
	"testing"

	"pgregory.net/rapid"
)

func TestSpansMergeAndSubtractLikeSets(t *testing.T) {
	// Both ends of the range are where an off-by-one would wrap round.
	number := rapid.Map(rapid.Uint32Range(0, 24), func(n uint32) uint32 { return n - 12 })
	spans := rapid.SliceOf(rapid.Custom(func(t *rapid.T) Span {
		a, b := number.Draw(t, "a"), number.Draw(t, "b")
		return Span{min(a, b), max(a, b)}
	}))
	rapid.Check(t, func(t *rapid.T) {
		wanted, holes := spans.Draw(t, "wanted"), spans.Draw(t, "holes")
		rest := Without(Merged(wanted), Merged(holes))
		for n := uint32(math.MaxUint32 - 13); n != 14; n++ {
			if inSpans(rest, n) != (inSpans(wanted, n) && !inSpans(holes, n)) {
				t.Fatalf("%v is wrong about %d", rest, n)
			}
		}
		if len(Merged(rest)) != len(rest) {
			t.Fatalf("%v has spans that touch", rest)
		}
	})
}
