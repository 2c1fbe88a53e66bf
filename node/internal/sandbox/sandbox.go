//go:build linux

// Package sandbox opens a pod's namespaces from the node, and refuses those that are the node's own.
package sandbox

import (
	"fmt"
	"io/fs"
	"net/netip"
	"os"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/netsetup"
)

// Sandbox is what the runtime says of one life of a pod.
type Sandbox struct {
	ID  string
	Pod agentapi.PodID
	// Labels are the pod's, as they were when the sandbox was made.
	Labels map[string]string
	// Handler is that of the pod's RuntimeClass.
	Handler string
	// NetNS is the file of its network namespace. It is empty under hostNetwork, and once the sandbox has stopped.
	NetNS string
	// PID is its pause process.
	PID uint32
	// OwnIPC and OwnUsers say which other namespaces it has.
	OwnIPC, OwnUsers bool
	// IPs are left out by containerd 1.7 and 2.0.
	IPs []netip.Addr
}

// HasNetwork reports whether the sandbox's network namespace exists.
func (s Sandbox) HasNetwork() bool {
	_, err := os.Stat(s.NetNS)
	return err == nil
}

// Handles are a sandbox's namespaces, held open.
type Handles struct {
	Net *os.File
	// IPC is nil under hostIPC.
	IPC *os.File
	// FirstUserID and UserIDs are the range of the node's IDs that its user namespace has, if any.
	FirstUserID, UserIDs uint32
	// process is the pause process's directory in /proc. Unlike its PID, that never comes to mean another process.
	process *os.File
}

// Open opens the namespaces. The caller closes the result.
func (s Sandbox) Open() (*Handles, error) {
	switch {
	case s.NetNS == "":
		return nil, errors.New("the pod has no network namespace of its own: remove hostNetwork, or podplumb's volume")
	case !delivery.NodeServesHandler(s.Handler):
		return nil, errors.Errorf("the runtime handler %s is not known to use the node's network stack: use podplumb.io/delivery: containers", s.Handler)
	}
	h := new(Handles)
	if err := h.open(s); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

func (h *Handles) open(s Sandbox) (err error) {
	if h.Net, err = openNamespace(s.NetNS, "net"); err != nil {
		return errors.Wrap(err, "opening the pod's network namespace (is --netns-dir right?)")
	}
	if h.process, err = os.Open(fmt.Sprintf("/proc/%d", s.PID)); err != nil {
		return errors.Wrap(err, "finding the pod's pause process")
	}
	if !isFile(h.Net, h.path("ns/net")) {
		return errors.Errorf("the process %d is not in the pod's network namespace, so the sandbox has stopped", s.PID)
	}
	if s.OwnIPC {
		if h.IPC, err = openNamespace(h.path("ns/ipc"), "ipc"); err != nil {
			return errors.Wrap(err, "opening the pod's IPC namespace")
		}
	}
	if s.OwnUsers {
		return h.readUserIDs()
	}
	return nil
}

func (h *Handles) path(name string) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", h.process.Fd(), name)
}

// openNamespace refuses the node's namespace, which under hostPID is that of process 1, and the daemon's.
func openNamespace(path, kind string) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	var filesystem unix.Statfs_t
	err = unix.Fstatfs(int(file.Fd()), &filesystem)
	switch {
	case err != nil:
	case filesystem.Type != unix.NSFS_MAGIC:
		err = errors.Errorf("%s is no namespace here: its mount does not reach the daemon", path)
	case isFile(file, "/proc/1/ns/"+kind), isFile(file, "/proc/thread-self/ns/"+kind):
		err = errors.Errorf("%s is the node's own namespace or the daemon's, which podplumb never changes", path)
	default:
		return file, nil
	}
	_ = file.Close()
	return nil, errors.WithStack(err)
}

func isFile(file *os.File, path string) bool {
	one, err := file.Stat()
	other, otherErr := os.Stat(path)
	return err == nil && otherErr == nil && os.SameFile(one, other)
}

func (h *Handles) readUserIDs() error {
	text, err := os.ReadFile(h.path("uid_map"))
	if err == nil {
		_, err = fmt.Sscanf(string(text), " 0 %d %d", &h.FirstUserID, &h.UserIDs)
	}
	return errors.Wrap(err, "reading the IDs of the pod's user namespace")
}

// Nameservers are those that the kubelet gave the sandbox. Only until its first container runs is that sure: they
// all share the file, and may write to it.
func (h *Handles) Nameservers() ([]netip.Prefix, error) {
	root, err := os.OpenRoot(h.path("root"))
	if err != nil {
		return nil, errors.Wrap(err, "finding $nameservers")
	}
	defer root.Close()
	if _, err := fs.Stat(root.FS(), "etc/resolv.conf"); err != nil {
		return nil, errors.Wrap(err, "finding $nameservers in the pod's sandbox")
	}
	return netsetup.Nameservers(root.FS())
}

// Close lets the namespaces go.
func (h *Handles) Close() {
	for _, file := range []*os.File{h.Net, h.IPC, h.process} {
		_ = file.Close() // a nil file only returns an error
	}
}
