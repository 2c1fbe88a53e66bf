// Command probe is the app in test pods: it answers packets, and sends them.
//
//	probe serve [PORT...]          answer over TCP and UDP until SIGTERM
//	probe dial [-json] TARGET...   try tcp/ADDRESS:PORT or udp/ADDRESS:PORT, all at once
//	probe tun LINK                 attach to a tun link, and let go
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/tests/internal/probe"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "probe:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) > 0 && args[0] == "serve":
		return serve(args[1:])
	case len(args) == 2 && args[0] == "tun":
		return attach(args[1])
	case len(args) > 1 && args[0] == "dial" && args[1] == "-json":
		outcomes, err := dial(args[2:])
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(outcomes)
	case len(args) > 1 && args[0] == "dial":
		outcomes, err := dial(args[1:])
		for _, outcome := range outcomes {
			fmt.Println(outcome)
		}
		return err
	}
	return errors.New("usage: probe serve [PORT...] | probe dial [-json] TARGET [TARGET...] | probe tun LINK")
}

func serve(ports []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	for _, port := range ports {
		if err := probe.Serve(ctx, ":"+port); err != nil {
			return err
		}
	}
	fmt.Println("serving")
	<-ctx.Done()
	return nil
}

func dial(args []string) ([]probe.Outcome, error) {
	outcomes := make([]probe.Outcome, len(args))
	var running sync.WaitGroup
	for i, arg := range args {
		target, err := probe.ParseTarget(arg)
		if err != nil {
			return nil, err
		}
		running.Go(func() { outcomes[i] = probe.Dial(target) })
	}
	running.Wait()
	return outcomes, nil
}
