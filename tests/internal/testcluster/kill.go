//go:build cluster

package testcluster

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
)

// Kill ends one of the pod's containers with SIGKILL, as the OOM killer would.
func (p *Pod) Kill(container string) {
	p.t.Helper()
	statuses := slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
	status := statuses[slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == container })]
	id := strings.TrimPrefix(status.ContainerID, "containerd://")
	pid, err := os.ReadFile(p.cluster.nodeRoot + "/run/containerd/io.containerd.runtime.v2.task/k8s.io/" + id + "/init.pid")
	check(p.t, err)
	// The number means something only in the node's PID namespace, but the directory names the process anywhere.
	process, err := os.Open(p.cluster.nodeRoot + "/proc/" + string(pid))
	check(p.t, err)
	defer process.Close()
	check(p.t, unix.PidfdSendSignal(int(process.Fd()), unix.SIGKILL, nil, 0))
}
