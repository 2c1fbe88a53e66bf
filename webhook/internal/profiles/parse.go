package profiles

import (
	"context"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/limiter"
)

// Parsing takes up to a hundred times the memory of the text. So the whole process parses one large spec at a time,
// and beside it a few small ones, which never wait for a large one.
const smallText = 32 << 10

var (
	smallParsers = limiter.NewLimiter(4, 2)
	largeParsers = limiter.NewLimiter(1, 1)
)

// AwaitParser waits for a namespace's turn to parse a spec of so many bytes. The caller calls release once.
func AwaitParser(ctx context.Context, namespace string, bytes int) (release func(), err error) {
	parsers := smallParsers
	if bytes > smallText {
		parsers = largeParsers
	}
	release, err = parsers.Acquire(ctx, namespace)
	return release, errors.Wrap(err, "waiting for other profiles to be read")
}

// Parse reads and encodes a profile's spec, as the API server gives it.
func Parse(key Key, revision payload.Revision, text []byte) *Profile {
	p := &Profile{Revision: revision}
	spec, err := profile.ParseSpec(text)
	if err != nil {
		p.Invalid = withoutLines(err)
		return p
	}
	if spec.AppliesTo != nil && key.Kind() == profile.NetProfile {
		p.Invalid = profile.Errors{{Path: "spec.appliesTo", Message: profile.OnlyClusterProfilesSelect}}
		return p
	}
	p.Encoded, p.Invalid = payload.Encode(profile.Source{Kind: key.Kind(), Name: key.Name, Spec: spec}, revision)
	p.Services = spec.Services()
	size := payload.SizeOf(spec)
	p.specBytes = addressBytes*size.Addresses + ruleBytes*size.Rules + 2*len(text)
	return p
}

// About what a parsed address and a parsed rule take. Everything else takes about twice its text.
const addressBytes, ruleBytes = 48, 512

// withoutLines drops the lines of the API server's JSON, which no user has seen.
func withoutLines(err error) error {
	var mistakes profile.Errors
	if errors.As(err, &mistakes) {
		for i := range mistakes {
			mistakes[i].Line = 0
		}
	}
	return err
}
