package yamltext

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"unicode/utf16"
)

var (
	jsonString = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"`) })
	jsonEscape = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|\\.`) })
)

// joinSurrogates rewrites the one escape of JSON's that YAML lacks, with which Python and
// others write an emoji. Spaces after the string keep every later value in its column.
func joinSurrogates(text []byte) []byte {
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) || !bytes.Contains(text, []byte(`\ud`)) && !bytes.Contains(text, []byte(`\uD`)) {
		return text
	}
	return jsonString().ReplaceAllFunc(text, func(quoted []byte) []byte {
		joined := jsonEscape().ReplaceAllFunc(quoted, func(escape []byte) []byte {
			if len(escape) < len(`\ud800\udc00`) {
				return escape
			}
			high, _ := strconv.ParseInt(string(escape[2:6]), 16, 32) // the pattern has checked both
			low, _ := strconv.ParseInt(string(escape[8:]), 16, 32)
			return fmt.Appendf(nil, `\U%08x`, utf16.DecodeRune(rune(high), rune(low)))
		})
		return append(joined, bytes.Repeat([]byte(" "), len(quoted)-len(joined))...)
	})
}
