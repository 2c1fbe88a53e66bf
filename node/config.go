package node

import (
	"net/netip"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/install/allowlist"
	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/wire/payload"
)

// Program is the daemon's executable, which takes a Config as JSON. It is apart from podplumb's, since the pages that the
// installer and the server touch as they load would double what an idle daemon holds on every node.
const Program = "podplumb-node"

// Config is what the daemon needs.
type Config struct {
	Settings
	// Name and Namespace are the install's.
	Name, Namespace string
	// Lists are what the install allows its pods.
	Lists allowlist.Lists
	// MetricsPort serves /healthz, /readyz and /metrics.
	MetricsPort int

	NodeName string
	HostIPs  []netip.Addr
	// MemoryLimit is the daemon's in bytes, which it shares out among the pods. With 0 it refuses none for its size.
	MemoryLimit int64
}

// ReadEnvironment fills in what the DaemonSet takes from the downward API.
func (c *Config) ReadEnvironment(getenv func(string) string) (err error) {
	c.NodeName = getenv(names.NodeNameEnv)
	if c.NodeName == "" {
		return errors.Errorf("%s is not set: this command runs in the DaemonSet that `podplumb install --delivery node` makes", names.NodeNameEnv)
	}
	if c.HostIPs, err = payload.AddressesIn(getenv, payload.HostIPsEnv); err != nil {
		return err
	}
	c.MemoryLimit, err = payload.MemoryLimit(getenv)
	return err
}
