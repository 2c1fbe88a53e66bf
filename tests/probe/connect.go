package main

import (
	"fmt"
	"net"

	"github.com/pkg/errors"
)

// connect looks a name up with Go's own resolver, and connects to each of its addresses at once.
func connect(host, port string) error {
	addresses, err := net.LookupHost(host)
	if failure := new(*net.DNSError); errors.As(err, failure) && (*failure).IsNotFound {
		fmt.Println("no such host")
		return nil
	}
	for _, address := range addresses {
		outcome := "refused"
		if conn, err := net.Dial("tcp", net.JoinHostPort(address, port)); err == nil {
			outcome = "connected"
			conn.Close()
		}
		fmt.Println(outcome)
	}
	return err
}
