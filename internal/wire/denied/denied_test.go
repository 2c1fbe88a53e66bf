package denied

import (
	"fmt"
	"strings"
	"testing"
	"unicode"
)

// stored is version 1 of the format.
const stored = `{"version":1,"overflow":2,"filters":[{"direction":"egress","source":"lock","audit":true,"since":"2027-01-01T10:00:00Z","packets":6}],
"flows":[{"direction":"egress","source":"lock","audit":true,"proto":"tcp","address":"203.0.113.9","port":443,"name":"api.example.com",
"rule":"filter.egress.default","verdict":"reject","packets":4,"first":"2027-01-01T10:00:01Z","last":"2027-01-01T10:00:09Z"}]}`

func TestStoredRecordsAddUp(t *testing.T) {
	record, err := Decode([]byte(stored))
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	_ = Merge(record, record).WriteText(&text)
	const want = `LAST                  PACKETS  VERDICT       DIRECTION  NAME             ADDRESS      PORT     BY
2027-01-01T10:00:09Z  8        would reject  egress     api.example.com  203.0.113.9  tcp/443  lock filter.egress.default
The record overflowed: 4 more packets are in no flow.
lock filter.egress is only auditing: it denies nothing.
`
	if text.String() != want {
		t.Errorf("got\n%s", &text)
	}
}

func TestWhatDoesNotFitGoesIntoTheOverflow(t *testing.T) {
	record := Record{Version: Version}
	for i := range MaxFlows {
		record.Flows = append(record.Flows, Flow{Filter: Filter{Direction: "egress"}, Name: fmt.Sprint(i, strings.Repeat(`\001`, 250)), Packets: 1})
	}
	text := record.Encode()
	got, err := Decode(text)
	if err != nil || len(text) > MaxBytes || got.Overflow == 0 || len(got.Flows)+int(got.Overflow) != MaxFlows {
		t.Errorf("%d bytes, %v", len(text), err)
	}
}

func FuzzARecordStaysText(f *testing.F) {
	f.Add([]byte(strings.NewReplacer("lock", `\u001b[2J`, "api", `\u202e\n`, "203.0.113.9", `fe80::1%\u0007`).Replace(stored)))
	f.Fuzz(func(t *testing.T, data []byte) {
		record, err := Decode(data)
		if err != nil {
			return
		}
		var text strings.Builder
		_ = record.WriteText(&text)
		for _, flow := range record.Flows {
			text.WriteString(flow.String())
		}
		if strings.ContainsFunc(text.String(), func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%q", &text)
		}
	})
}
