package netsetup

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/internal/agent"
	"github.com/podplumb/podplumb/netsetup/internal/agentclient"
	"github.com/podplumb/podplumb/netsetup/internal/apply"
	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// This file is the edge: nothing else reads the environment or /etc/resolv.conf.

func inPod() bool { return os.Getenv(payload.SpecEnv) != "" }

// here is the Target for the calling thread's namespaces, with what the kubelet tells our containers.
func (o Options) here() (*Target, error) {
	t, err := Open(Config{FirewallMode: o.FirewallMode, StateDir: o.StateDir, ExtraNameservers: o.Nameservers, Resync: o.Resync})
	if err != nil {
		return nil, err
	}
	if o.FreeMemory {
		t.config.Settled = debug.FreeOSMemory
	}
	if err := readEnvironment(&t.config.Options); err != nil {
		t.Detach()
		return nil, err
	}
	return t, nil
}

func readEnvironment(into *apply.Options) (err error) {
	into.Pod = inPod()
	into.OwnsNode = !into.Pod
	into.SharesIPC = false
	into.XtablesLock = os.Getenv("XTABLES_LOCKFILE")
	if into.DefaultMode, err = checkedMode(profile.FirewallMode(os.Getenv(payload.ModeEnv))); err != nil {
		return errors.Wrap(err, payload.ModeEnv)
	}
	if into.Given.PodIPs, err = payload.AddressesIn(os.Getenv, payload.PodIPsEnv); err != nil {
		return err
	}
	into.Given.HostIPs, err = payload.AddressesIn(os.Getenv, payload.HostIPsEnv)
	return err
}

// withGoal calls f with the calling thread's Target, and the goal of the sources or, with none, of the environment.
func (o Options) withGoal(sources []profile.Source, f func(*Target, apply.Goal) error) error {
	t, err := o.here()
	if err != nil {
		return err
	}
	defer t.Detach()
	if t.config.Given.Resolvers, err = Nameservers(os.DirFS("/")); err != nil {
		return err
	}
	var goal apply.Goal
	if len(sources) > 0 {
		goal, err = goalOf(sources)
	} else {
		goal, err = readPayload(&t.config)
	}
	if err != nil {
		return err
	}
	return f(t, goal)
}

// readPayload takes what the webhook put in the container's environment.
func readPayload(into *agent.Config) (apply.Goal, error) {
	p, err := payload.FromEnv(os.Getenv)
	if err != nil {
		return apply.Goal{}, errors.Wrap(err, "no profile was given")
	}
	goal, err := apply.NewGoal(p.Sources)
	if err != nil {
		return goal, err
	}
	into.Admitted = apply.Admit(goal.Plan, into.DefaultMode)
	into.NodeSysctls = p.NodeSysctls
	into.Given.ProbePorts = p.ProbePorts
	into.Given.Nameservers = slices.Concat(p.Nameservers, into.Given.Nameservers)
	into.Given.ProbeSources = p.ProbeSources
	into.Given.ClusterDomain = cmp.Or(p.ClusterDomain, payload.DefaultClusterDomain)
	into.Given.Services = p.Services
	if p.Server != nil {
		err = useServer(into, *p.Server)
	}
	return goal, err
}

// controlMark is on the agent's sockets. Its low three bytes are clear, since VPN clients and meshes test bits there.
const controlMark = 0x50000000

// useServer lets the agent's traffic through, and has it follow the server.
func useServer(into *agent.Config, server payload.Server) error {
	limit, err := payload.MemoryLimit(os.Getenv)
	into.MemoryLimit = limit
	into.FollowsServices = true
	into.Given.Control = facts.Control{Mark: controlMark, Addresses: server.Addresses, Port: server.Port, PodPort: server.PodPort}
	into.SavedDir = os.Getenv(payload.SavedDirEnv)
	config := agentclient.Config{
		Server: server, Mark: controlMark, Settled: into.Settled,
		TokenFile: filepath.Join(payload.TokenDir, payload.TokenFile), StateDir: cmp.Or(into.StateDir, payload.StateDir),
	}
	into.Follow = func(ctx context.Context, a *agent.Agent) {
		if limit > 0 {
			// The other half is for the kernel's copy of the rules, and for iptables-restore.
			debug.SetMemoryLimit(limit / 2)
		}
		var stopped error
		config.Routes, stopped = a.ServerRoutes(ctx)
		if stopped == nil {
			agentclient.Run(ctx, a, config)
		}
	}
	return err
}
