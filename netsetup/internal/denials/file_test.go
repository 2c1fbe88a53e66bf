package denials

import (
	"fmt"
	"os"
	"testing"
)

func TestAStoredRecordOpens(t *testing.T) {
	const stored = `{"version":1,"overflow":1,"filters":[{"direction":"egress","source":"lock","audit":false,"since":"2027-01-01T10:00:00Z","packets":5}],
"flows":[{"direction":"egress","source":"lock","audit":false,"proto":"tcp","address":"203.0.113.9","port":443,"rule":"filter.egress.default","verdict":"drop","packets":4}],
"readings":{"flows4-0":[{"address":"203.0.113.9","proto":6,"port":443,"packets":4}]}}`
	dir := t.TempDir()
	if err := os.WriteFile(fileIn(dir), []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	r, err := Open(dir)
	got := fmt.Sprint(r.Record().Flows, r.Record().Overflow, r.readings)
	if want := "[lock filter.egress.default: drop tcp to 203.0.113.9:443] 1 map[flows4-0:map[{203.0.113.9 tcp 443}:4]]"; err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}
