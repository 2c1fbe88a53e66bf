//go:build linux

package handover

import (
	"io"
	"os"
	"testing"
)

func TestASuccessorWaitsForItsTurnAndGetsWhatWaitsInTheSockets(t *testing.T) {
	dir := t.TempDir()
	old, err := Begin(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	queue, kernel, _ := os.Pipe()
	old.Sockets.Of("sandbox").Store(queue)
	_, _ = kernel.WriteString("a query")
	kernel.Close()

	began := make(chan *Term, 1)
	go func() {
		next, err := Begin(t.Context(), dir)
		if err != nil {
			t.Error(err)
		}
		began <- next
	}()
	<-old.Asked
	if len(began) > 0 {
		t.Fatal("two daemons serve the node")
	}
	if err := old.End(); err != nil {
		t.Fatal(err)
	}
	next := <-began
	if got, err := io.ReadAll(next.Sockets.Of("sandbox").Load()); string(got) != "a query" || next.Sockets.Of("other").Load() != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if err := next.End(); err != nil {
		t.Error(err)
	}
}
