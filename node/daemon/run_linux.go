package daemon

import (
	"cmp"
	"context"
	"net"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/golang/glog"
	"github.com/pkg/errors"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/podplumb/podplumb/internal/backoff"
	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/serve"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/node"
	"github.com/podplumb/podplumb/node/internal/budget"
	"github.com/podplumb/podplumb/node/internal/csi"
	"github.com/podplumb/podplumb/node/internal/handover"
	"github.com/podplumb/podplumb/node/internal/kubeapi"
	"github.com/podplumb/podplumb/node/internal/nri"
	"github.com/podplumb/podplumb/node/internal/pods"
	"github.com/podplumb/podplumb/node/internal/policy"
	"github.com/podplumb/podplumb/node/internal/upstream"
)

// standBy is how long a daemon that has handed its node over waits to be deleted. After that it starts anew, and asks for the node back.
const standBy = time.Minute

// Run serves the node until ctx ends, or a successor asks for it. It leaves every pod's rules in force, and its state for the next daemon.
func Run(ctx context.Context, config node.Config) error {
	if err := config.Validate(); err != nil {
		return err
	}
	if config.MemoryLimit > 0 {
		debug.SetMemoryLimit(config.MemoryLimit / 2) // the rest is for the kernel's copy of the rules, and for iptables-restore
	}
	install := names.Install{Name: config.Name, Namespace: config.Namespace}
	cluster, err := kubeapi.New(install)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", ":"+strconv.Itoa(config.MetricsPort))
	if err != nil {
		return errors.Wrap(err, "--metrics-port")
	}
	defer listener.Close()

	d := &daemon{config: config, install: install, layout: config.Layout(install), cluster: cluster, metrics: newRegistry()}
	d.setReady(func() error { return errors.New("the last daemon on this node has not handed it over yet") })
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return serve.Plain(ctx, listener, serve.Health(d.metrics, d.ready)) })
	group.Go(func() error { return d.serveTerm(ctx) })
	return group.Wait()
}

type daemon struct {
	config    node.Config
	install   names.Install
	layout    node.Layout
	cluster   *kubeapi.Client
	metrics   *prometheus.Registry
	readiness atomic.Pointer[func() error]
}

func (d *daemon) ready() error { return (*d.readiness.Load())() }

func (d *daemon) setReady(ready func() error) { d.readiness.Store(&ready) }

func (d *daemon) serveTerm(ctx context.Context) error {
	term, err := handover.Begin(ctx, d.layout.State)
	if err != nil {
		return err
	}
	serving, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-term.Asked:
			glog.Infof("Handing the node over to a new daemon")
			stop()
		case <-serving.Done():
		}
	}()
	err = d.serve(serving, term.Sockets)
	d.setReady(func() error { return errors.New("it has handed the node over to a new daemon") })
	if err := cmp.Or(err, term.End()); err != nil || !backoff.Sleep(ctx, standBy) {
		return err
	}
	return errors.New("this daemon has handed the node over, and was not deleted")
}

func (d *daemon) serve(ctx context.Context, queues *handover.Sockets) error {
	config := d.config
	layout := d.layout
	driverName := d.install.Driver()
	group, ctx := errgroup.WithContext(ctx)
	set, err := pods.Load(ctx, pods.Config{
		StateDir: filepath.Join(layout.State, "pods"), SavedDir: filepath.Join(layout.Saved, "pods"), KubeletDir: layout.Pods,
		Policy: &policy.Policy{Lists: config.Lists, OwnNamespace: config.Namespace, Cluster: d.cluster},
		Budget: budget.New(config.MemoryLimit), Queues: queues, HostIPs: config.HostIPs,
	})
	if err != nil {
		return errors.Wrap(err, "taking over the last daemon's pods")
	}
	durations := newDurations()
	runtime := &nri.Client{Name: driverName, Socket: layout.NRISocket, Pods: set, CheckRuntime: config.CheckRuntime, Durations: durations}
	driver := &csi.Driver{
		Name: driverName, NodeName: config.NodeName, PodsDir: layout.Pods, Pods: set, RuntimeReady: runtime.Ready, Durations: durations,
	}
	d.setReady(func() error { return cmp.Or(runtime.Ready(), driver.Ready()) })
	addMetrics(d.metrics, durations, set, d.ready)
	server := upstream.Client{Server: d.cluster.Server, TokenFile: filepath.Join(payload.TokenDir, payload.TokenFile), Pods: set, Ready: d.ready}

	group.Go(func() error { return driver.Serve(ctx, filepath.Join(layout.Registry, driverName+".sock")) })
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
