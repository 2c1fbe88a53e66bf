package testnet

import (
	"io"
	"net"
	"testing"
	"time"
)

// Transfer sends bytes over a connection to a listener, and says how long it was until all had arrived.
func Transfer(t testing.TB, from net.Conn, to net.Listener, size int64) time.Duration {
	t.Helper()
	defer from.Close()
	start := time.Now()
	receiver := must(to.Accept())(t)
	defer receiver.Close()
	check(t, receiver.SetDeadline(start.Add(2*time.Minute)))
	go func() {
		for block, left := make([]byte, 1<<16), size; left > 0; left -= int64(len(block)) {
			if _, err := from.Write(block); err != nil {
				return // the receiver notices
			}
		}
	}()
	must(io.CopyN(io.Discard, receiver, size))(t)
	return time.Since(start)
}
