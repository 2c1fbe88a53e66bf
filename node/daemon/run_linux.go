package daemon

import (
	"cmp"
	"context"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/golang/glog"
	"github.com/pkg/errors"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/internal/backoff"
	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/serve"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/node"
	"github.com/podplumb/podplumb/node/internal/budget"
	"github.com/podplumb/podplumb/node/internal/csi"
	"github.com/podplumb/podplumb/node/internal/kubeapi"
	"github.com/podplumb/podplumb/node/internal/nri"
	"github.com/podplumb/podplumb/node/internal/pods"
	"github.com/podplumb/podplumb/node/internal/policy"
	"github.com/podplumb/podplumb/node/internal/upstream"
)

// Run serves the node until ctx ends. It leaves every pod's rules in force, and its state for the next daemon.
func Run(ctx context.Context, config node.Config) error {
	if err := config.Validate(); err != nil {
		return err
	}
	install := names.Install{Name: config.Name, Namespace: config.Namespace}
	layout := config.Layout(install)
	if config.MemoryLimit > 0 {
		debug.SetMemoryLimit(config.MemoryLimit / 2) // the rest is for the kernel's copy of the rules, and for iptables-restore
	}
	cluster, err := kubeapi.New(install)
	if err != nil {
		return err
	}
	lock, err := lockDir(ctx, layout.State)
	if err != nil {
		return err
	}
	defer lock.Close()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", ":"+strconv.Itoa(config.MetricsPort))
	if err != nil {
		return errors.Wrap(err, "--metrics-port")
	}
	defer listener.Close()

	group, ctx := errgroup.WithContext(ctx)
	set, err := pods.Load(ctx, pods.Config{
		StateDir: filepath.Join(layout.State, "pods"), SavedDir: filepath.Join(layout.Saved, "pods"), KubeletDir: layout.Pods,
		Policy: &policy.Policy{Lists: config.Lists, OwnNamespace: install.Namespace, Cluster: cluster},
		Budget: budget.New(config.MemoryLimit), HostIPs: config.HostIPs,
	})
	if err != nil {
		return errors.Wrap(err, "taking over the last daemon's pods")
	}
	durations := newDurations()
	runtime := &nri.Client{Name: install.Driver(), Socket: layout.NRISocket, Pods: set, CheckRuntime: config.CheckRuntime, Durations: durations}
	driver := &csi.Driver{
		Name: install.Driver(), NodeName: config.NodeName, PodsDir: layout.Pods, Pods: set, RuntimeReady: runtime.Ready, Durations: durations,
	}
	ready := func() error { return cmp.Or(runtime.Ready(), driver.Ready()) }
	server := upstream.Client{Server: cluster.Server, TokenFile: filepath.Join(payload.TokenDir, payload.TokenFile), Pods: set, Ready: ready}

	group.Go(func() error {
		return serve.Plain(ctx, listener, serve.Health(newMetrics(durations, set, ready), ready))
	})
	group.Go(func() error { return driver.Serve(ctx, filepath.Join(layout.Registry, install.Driver()+".sock")) })
	for _, run := range []func(context.Context){runtime.Run, server.Run} {
		group.Go(func() error {
			run(ctx)
			return nil
		})
	}
	err = group.Wait()
	set.Wait()
	return err
}

// lockDir waits until no other daemon of the install runs on the node, as one may after a forced deletion.
func lockDir(ctx context.Context, path string) (*os.File, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, errors.Wrap(err, "opening the daemon's state")
	}
	for waited := false; ; waited = true {
		err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return dir, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) || !backoff.Sleep(ctx, 100*time.Millisecond) {
			_ = dir.Close()
			return nil, errors.Wrapf(err, "locking %s", path)
		}
		if !waited {
			glog.Infof("Waiting for the last daemon on this node to end")
		}
	}
}
