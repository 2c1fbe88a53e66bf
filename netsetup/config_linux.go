package netsetup

import (
	"cmp"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"time"

	"github.com/podplumb/podplumb/internal/logging"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/internal/agent"
	"github.com/podplumb/podplumb/netsetup/internal/apply"
	"github.com/podplumb/podplumb/netsetup/internal/apply/discover"
	"github.com/podplumb/podplumb/netsetup/internal/apply/state"
	"github.com/podplumb/podplumb/netsetup/internal/hosts"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Config describes a [Target]. Nothing that it leaves out is taken from the environment or from a file.
type Config struct {
	// NetNS is the network namespace, such as an open /run/netns/NAME. Left out, it is the calling thread's.
	// Open keeps a handle of its own, so the caller may close the file.
	NetNS *os.File
	// IPCNS is the IPC namespace that goes with it. Without one, its sysctls are refused.
	IPCNS *os.File

	// FirewallMode beats the profiles' own, which beats DefaultFirewallMode. The default is auto.
	FirewallMode, DefaultFirewallMode profile.FirewallMode
	// StateDir gets a directory for the namespace's variables and what there is to undo. The default is /run/podplumb.
	StateDir string
	// Nameservers are $nameservers, as the first apply finds it. ExtraNameservers are added at each apply.
	Nameservers, ExtraNameservers []netip.Prefix
	// NodeSysctls are the sysctls of the whole node that may be raised. Any other is refused.
	NodeSysctls []profile.SysctlName
	// Resync is as in [Options].
	Resync time.Duration
	// Pod is set if the namespace is a pod's.
	Pod *Pod
	// Logger gets the target's log. Left out, it goes to glog.
	Logger *slog.Logger
}

// Pod holds the facts about a pod that its network namespace does not show.
type Pod struct {
	// IPs are the pod's addresses. Left out, they are those of its uplink.
	IPs []netip.Addr
	// HostIPs are its node's addresses.
	HostIPs []netip.Addr
	// ProbePorts are the TCP ports that the kubelet probes. They pass ingress filters from the node and from ProbeSources.
	ProbePorts   []uint16
	ProbeSources []netip.Prefix
	// FirstUserID and UserIDs are the start and the size of the range of IDs that the pod's user namespace has, if any.
	FirstUserID, UserIDs uint32
	// RawSockets says that a container has NET_RAW, so that an egress filter which an update adds is reported as leaky.
	RawSockets bool
	// GuardSource, if set, is asked at each apply whether to drop the packets that leave with a source that is not the pod's.
	GuardSource func(*profile.Plan) bool
	// Check, if set, may refuse each plan before any of it is applied. usesIPTables can take some milliseconds.
	Check func(plan *profile.Plan, services []Service, usesIPTables func() bool) error
	// ClusterDomain may be looked up where only listed names may.
	ClusterDomain string
	// Services are those that the pod's sources name, as far as they are known. The [Agent] takes news of them.
	Services []Service
	// Queue, if set, keeps the socket in which the pod's DNS packets wait, so that none is lost between two Targets.
	Queue SocketStore
	// Room, if set, is asked whether the pod may keep so many pairs of a name and an address.
	Room func(pairs int) bool
	// SavedDir, if set, is on a disk. [Target.KeepEncoded] saves each new revision there, and starts from the last one.
	SavedDir string
}

// SocketStore holds one socket, or nil. Its Store closes the one that it replaces.
type SocketStore = hosts.SocketStore

// sysctlResync is short, since a pod's sysctls change with no event, and cheap, since they are few.
const sysctlResync = 10 * time.Second

// engine translates the configuration, for the namespace with this inode.
func (c Config) engine(inode uint64) (engine agent.Config, err error) {
	engine.Options = apply.Options{
		StateDir: c.StateDir, NodeSysctls: c.NodeSysctls, SharesIPC: c.IPCNS == nil, Log: logging.To(c.Logger),
		Given: apply.Given{Resolvers: c.Nameservers, Nameservers: c.ExtraNameservers},
	}
	engine.Resync = c.Resync
	if engine.Mode, err = checkedMode(c.FirewallMode); err != nil {
		return engine, err
	}
	if engine.DefaultMode, err = checkedMode(c.DefaultFirewallMode); err != nil {
		return engine, err
	}
	if pod := c.Pod; pod != nil {
		engine.Pod = true
		engine.StateDir = c.dirOf(inode)
		engine.UserIDs = apply.IDMapping{First: pod.FirstUserID, Count: pod.UserIDs}
		engine.GuardSource = pod.GuardSource
		engine.Check = pod.Check
		engine.Given.PodIPs = pod.IPs
		engine.Given.HostIPs = pod.HostIPs
		engine.Given.ProbePorts = pod.ProbePorts
		engine.Given.ProbeSources = pod.ProbeSources
		engine.Given.ClusterDomain = pod.ClusterDomain
		engine.Given.Services = pod.Services
		engine.FollowsServices = true
		engine.Shared = hosts.Shared{Queue: pod.Queue, Room: pod.Room, Paced: true}
		engine.SavedDir = pod.SavedDir
		engine.SysctlResync = sysctlResync
		engine.NoSocket = true
	}
	return engine, nil
}

func (c Config) dirOf(inode uint64) string {
	return state.Subdirectory(cmp.Or(c.StateDir, payload.StateDir), inode)
}

// checkedMode refuses a mode that a program has misspelled.
func checkedMode(mode profile.FirewallMode) (checked profile.FirewallMode, err error) {
	if mode != "" {
		err = checked.UnmarshalText([]byte(mode))
	}
	return checked, err
}

// Nameservers lists the DNS servers in etc/resolv.conf below root, such as os.DirFS("/"), for [Config].
func Nameservers(root fs.FS) ([]netip.Prefix, error) { return discover.Nameservers(root) }
