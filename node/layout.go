package node

import (
	"path"

	"github.com/podplumb/podplumb/internal/install/names"
)

// Layout is where the daemon of one install finds things on a node.
type Layout struct {
	// Pods and Registry are the kubelet's directories of pods and of plugins' sockets.
	Pods, Registry string
	// Saved is on a disk, and keeps each pod's last edit over a reboot.
	Saved string
	// State is in memory. It outlives the daemon, and goes with a reboot as the pods' sandboxes do.
	State string
	// NetNS holds the pods' network namespaces.
	NetNS     string
	NRISocket string
}

// Layout gives the paths for an install.
func (s Settings) Layout(install names.Install) Layout {
	s = s.withDefaults()
	return Layout{
		Pods: path.Join(s.KubeletDir, "pods"), Registry: path.Join(s.KubeletDir, "plugins_registry"),
		Saved: path.Join(s.KubeletDir, "plugins", install.Driver()), State: "/run/" + install.Driver(),
		NetNS: s.NetNSDir, NRISocket: s.NRISocket,
	}
}

// Mount is a directory of the node that the daemon needs, under the same path.
type Mount struct {
	// Name suits a volume.
	Name, Path string
	// Create says that the directory may not exist yet.
	Create bool
	// FromHost says that the daemon must see what the node mounts there later.
	FromHost bool
}

// Mounts lists what the daemon of an install needs.
func (s Settings) Mounts(install names.Install) []Mount {
	layout := s.Layout(install)
	return []Mount{
		{Name: "pods", Path: layout.Pods},
		{Name: "plugins-registry", Path: layout.Registry},
		{Name: "saved", Path: layout.Saved, Create: true},
		{Name: "state", Path: layout.State, Create: true},
		{Name: "nri", Path: path.Dir(layout.NRISocket), Create: true},
		{Name: "netns", Path: layout.NetNS, Create: true, FromHost: true},
	}
}
