package options

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"
	"github.com/spf13/pflag"
)

const day = 24 * time.Hour

// A value is a flag that is parsed at the edge, and prints as text that parses back to itself.
type value[T any] struct {
	to     *T
	kind   string
	parse  func(string) (T, error)
	format func(T) string
}

func (v *value[T]) Type() string   { return v.kind }
func (v *value[T]) String() string { return v.format(*v.to) }

func (v *value[T]) Set(s string) error {
	parsed, err := v.parse(strings.TrimSpace(s))
	if err == nil {
		*v.to = parsed
	}
	return err
}

func text[S ~string](s S) string { return string(s) }

func keyword[S ~string](to *S, kind string, a, b S) pflag.Value {
	return &value[S]{to, kind, func(s string) (S, error) {
		for _, choice := range []S{a, b} {
			if strings.EqualFold(s, string(choice)) {
				return choice, nil
			}
		}
		return "", errors.Errorf("use %s or %s", a, b)
	}, text[S]}
}

// objectName may be empty only if its default is.
func objectName(to *string, check func(string) []string) pflag.Value {
	optional := *to == ""
	return &value[string]{to, "name", func(s string) (string, error) {
		if s == "" && optional {
			return "", nil
		}
		return s, first(check(s))
	}, text[string]}
}

// first turns the findings of one of Kubernetes' validators into an error.
func first(findings []string) error {
	if len(findings) == 0 {
		return nil
	}
	advice, _, _ := strings.Cut(findings[0], " (e.g.")
	return errors.New(advice)
}

func number(to *int32, least, most int64) pflag.Value {
	return &value[int32]{to, "number", func(s string) (int32, error) {
		n, err := strconv.ParseInt(s, 10, 32)
		if err != nil || n < least || n > most {
			return 0, errors.Errorf("use a whole number from %d to %d", least, most)
		}
		return int32(n), nil
	}, func(n int32) string { return strconv.Itoa(int(n)) }}
}

// maxDuration keeps a lifetime within a request's 32 bits of seconds.
const maxDuration = 50 * 365 * day

func duration(to *time.Duration, least time.Duration) pflag.Value {
	return &value[time.Duration]{to, "duration", func(s string) (time.Duration, error) {
		d, err := time.ParseDuration(s)
		if digits, ok := strings.CutSuffix(s, "d"); ok {
			var days uint64
			days, err = strconv.ParseUint(digits, 10, 16)
			d = time.Duration(days) * day
		}
		if err != nil || d < least || d > maxDuration {
			return 0, errors.Errorf("use a duration from %s to %s, such as 90s, 12h or 30d", formatDuration(least), formatDuration(maxDuration))
		}
		return d, nil
	}, formatDuration}
}

func formatDuration(d time.Duration) string {
	switch {
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d%time.Minute == 0:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return d.String()
}
