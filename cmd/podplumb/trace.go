package main

import (
	"cmp"
	"encoding"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/podplumb/podplumb/internal/cli"
	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/netsetup"
	"github.com/podplumb/podplumb/netsetup/profile"
)

var ways = []string{"egress", "ingress", "forward"}

func traceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trace (-f FILE | [NAMESPACE/]POD) [egress|ingress|forward] --to DESTINATION:PORT",
		Short: "Say what happens to a packet, and by which rule",
		Long: `Walk one packet through a pod's marks, DNAT, filters and SNAT. It sends nothing.

With -f it needs no cluster. The input is then profiles, or one annotated workload
with the profiles that it names, and variables are asked for only if the outcome
depends on them. With a pod, it takes the rules in force there, with the pod's
variables, its Services and the addresses that it has learned.

It prints each rule that the packet met. The last line starts with accept, drop
or reject, and the exit status is 0 for all three.

An egress packet, which is the default, is one that the pod sends. An ingress
packet is addressed to the pod, and a forward packet passes through it. A packet
to a name is traced as if the app had just looked that name up.`,
		Example: `  podplumb trace -f profile.yaml --to api.example.com:443
  podplumb trace web-0 -n shop --to service/db:5432
  podplumb trace -f deployment.yaml egress --proto udp --to 10.96.0.10:53 --set nameservers=10.96.0.10
  podplumb trace -f profile.yaml ingress --from 10.4.0.1 --to :8080
  podplumb trace -f profile.yaml forward --proto icmp --in tun0 --from 10.8.0.2 --to 203.0.113.9`,
		ValidArgs: ways,
		Args:      cobra.MaximumNArgs(2),
	}
	var pod subjectFlags
	pod.register(cmd)
	rules := rulesFlags(cmd)
	output := cli.OutputFlag(cmd)
	packet := packetFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var sources []profile.Source
		if len(*rules.files) == 0 && len(args) > 0 && (len(args) == 2 || !slices.Contains(ways, args[0])) {
			if sources, err = readPod(cmd, &pod, args[0], &rules.variables, packet); err != nil {
				return err
			}
			args = args[1:]
		}
		if len(args) > 1 {
			return cli.Usage(errors.New("give a pod or -f, and not both"))
		}
		if err := packet.Way.UnmarshalText([]byte(append(args, "egress")[0])); err != nil {
			return cli.Usage(err)
		}
		if sources == nil {
			if sources, err = rules.sources(cmd); err != nil {
				return err
			}
		}
		journey, err := netsetup.Trace(*packet, rules.variables.Variables, sources...)
		switch {
		case errors.As(err, new(netsetup.BadPacketError)):
			return cli.Usage(err)
		case err != nil:
			return withSetAdvice(err)
		case *output == cli.JSON:
			return cli.WriteJSON(cmd.OutOrStdout(), journey)
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), journey)
		return err
	}
	return cmd
}

func packetFlags(cmd *cobra.Command) *netsetup.Packet {
	p := &netsetup.Packet{Proto: profile.TCP}
	flags := cmd.Flags()
	text := func(name, usage string, value encoding.TextUnmarshaler) {
		flags.Func(name, usage, func(s string) error { return value.UnmarshalText([]byte(s)) })
	}
	text("proto", "the `protocol`, by name or number; tcp if left out", &p.Proto)
	text("to", "the destination: `ADDRESS:PORT`, HOST:PORT or service/NAME:PORT, with no port if the protocol has none; :PORT is the pod itself", (*destinationFlag)(p))
	flags.Func("address", "the `address` that the host or the Service of --to has; left out, one that the pod knows, or a made-up one", func(s string) error {
		addr, err := netip.ParseAddr(s)
		p.To = netip.AddrPortFrom(addr, p.To.Port())
		return errors.WithStack(err)
	})
	text("from", "the source: an `ADDRESS`, with a port or without; left out, the pod's own for egress and a made-up one otherwise", (*endFlag)(&p.From))
	text("icmp-type", "the ICMP `type`; echo-request if left out", &p.ICMPType)
	text("state", "the conntrack `state`; new if left out, or established with --reply", &p.State)
	flags.Var((*deviceFlag)(&p.In), "in", "the interface that it arrives by; left out, the profile's links and routes decide")
	flags.Var((*deviceFlag)(&p.Out), "out", "the interface that it leaves by; left out, the profile's links and routes decide")
	flags.Uint32Var(&p.UID, "uid", 0, "the `ID` of the user that sends an egress packet")
	flags.Uint32Var(&p.GID, "gid", 0, "the `ID` of the group that sends an egress packet")
	flags.Uint32Var(&p.Mark, "mark", 0, "the `mark` of the socket that sends an egress packet")
	flags.Uint32Var(&p.ConnMark, "conn-mark", 0, "the `mark` that its connection has")
	flags.BoolVar(&p.Socket, "socket", false, "it arrives for a transparent socket that is open already")
	flags.BoolVar(&p.Reply, "reply", false, "it answers a connection that the other end opened")
	flags.BoolVar(&p.IPsec, "ipsec", false, "it came out of, or will go into, an IPsec tunnel")
	cli.Complete(cmd, "proto", "tcp", "udp", "sctp", "icmp")
	cli.Complete(cmd, "state", profile.StateNew, profile.StateEstablished, profile.StateRelated, profile.StateInvalid, profile.StateUntracked)
	return p
}

// endFlag is one end of a packet, written like a NAT target.
type endFlag netip.AddrPort

func (e *endFlag) UnmarshalText(text []byte) error {
	var end profile.Target
	if s := string(text); strings.HasPrefix(s, "$") {
		return errors.Errorf("%q is a variable: write the address itself", s)
	}
	err := end.UnmarshalText(text)
	*e = endFlag(netip.AddrPortFrom(end.Address.Prefix.Addr(), end.Port))
	return err
}

// destinationFlag is an endFlag, or a name as egress-allow has them.
type destinationFlag netsetup.Packet

func (d *destinationFlag) UnmarshalText(text []byte) error {
	var end endFlag
	asEnd := end.UnmarshalText(text)
	if asEnd == nil {
		d.To = netip.AddrPort(end)
		return nil
	}
	var named annotation.Destination
	if err := named.UnmarshalText(text); err != nil || named.Host == "" && named.Service == "" {
		return cmp.Or(err, asEnd)
	}
	d.Host = named.Host
	d.Service = named.Service
	for _, ports := range named.Ports {
		if ports.From != ports.To {
			return errors.Errorf("%s is more than one port: give one", ports)
		}
		d.To = netip.AddrPortFrom(d.To.Addr(), ports.From)
	}
	return nil
}
