// Command probe is the app in test pods: it answers packets, and sends them.
//
//	probe serve [PORT...]                         answer over TCP and UDP until SIGTERM
//	probe dial [-json] [-patience 3s] TARGET...   try tcp/ADDRESS:PORT or udp/ADDRESS:PORT, all at once
//	probe connect HOST PORT                       look a name up, and connect to each of its addresses
//	probe tun LINK                                attach to a tun link, and let go
package main

import (
	"context"
	"encoding/json"
	"flag"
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
	case len(args) == 3 && args[0] == "connect":
		return connect(args[1], args[2])
	case len(args) > 1 && args[0] == "dial":
		return dial(args[1:])
	}
	return errors.New("usage: probe serve [PORT...] | probe dial [-json] [-patience DURATION] TARGET [TARGET...] | probe connect HOST PORT | probe tun LINK")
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

func dial(args []string) error {
	flags := flag.NewFlagSet("dial", flag.ContinueOnError)
	asJSON := flags.Bool("json", false, "print JSON")
	patience := flags.Duration("patience", probe.Patient, "how long to wait for an answer")
	if err := flags.Parse(args); err != nil {
		return err
	}
	outcomes := make([]probe.Outcome, flags.NArg())
	var running sync.WaitGroup
	for i, arg := range flags.Args() {
		target, err := probe.ParseTarget(arg)
		if err != nil {
			return err
		}
		running.Go(func() { outcomes[i] = probe.Dial(target, *patience) })
	}
	running.Wait()
	if *asJSON {
		return json.NewEncoder(os.Stdout).Encode(outcomes)
	}
	for _, outcome := range outcomes {
		fmt.Println(outcome)
	}
	return nil
}
