package health

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/wire/payload"
)

// A Gate is the volume of a pod that its node's daemon sets up.
type Gate struct {
	// Driver says which install's daemon that is. Node is empty until the pod is scheduled.
	Driver, Node string
	// Reconcile says that the daemon repairs the pod, and brings it edits.
	Reconcile bool

	// mistake says why a volume that was written by hand cannot be read.
	mistake string
	// noSandbox says that the kubelet has yet to make the pod's sandbox, and shut that the volume keeps a container
	// from being created.
	noSandbox, shut bool
}

// GateVolume returns the pod's volume of a node daemon, or nil. The webhook's own comes before any that a tenant adds.
func GateVolume(pod *corev1.Pod) (found *corev1.Volume) {
	for i, volume := range pod.Spec.Volumes {
		if volume.CSI != nil && names.IsDriver(volume.CSI.Driver) && (found == nil || volume.Name == payload.GateVolume) {
			found = &pod.Spec.Volumes[i]
		}
	}
	return found
}

// SourcesOf returns what a pod was given, in its volume or else in the last of our containers.
func SourcesOf(pod *corev1.Pod) []payload.Encoded {
	if volume := GateVolume(pod); volume != nil {
		_, sources := gateOf(pod, volume, false)
		return sources
	}
	_, given := PayloadOf(pod)
	return given.Sources
}

// ProbePortsOf gives the ports that a pod was told that the kubelet probes.
func ProbePortsOf(pod *corev1.Pod) []uint16 {
	if volume := GateVolume(pod); volume != nil {
		request, _ := payload.NodeRequestFrom(volume.CSI.VolumeAttributes) // one that cannot be read has none
		return request.ProbePorts
	}
	_, given := PayloadOf(pod)
	return given.ProbePorts
}

// gateOf summarizes a pod's gate, and gives the sources that it carries.
func gateOf(pod *corev1.Pod, volume *corev1.Volume, started bool) (*Gate, []payload.Encoded) {
	gate := &Gate{Driver: volume.CSI.Driver, Node: pod.Spec.NodeName}
	request, err := payload.NodeRequestFrom(volume.CSI.VolumeAttributes)
	if err != nil {
		gate.mistake = clip(err.Error())
	}
	gate.Reconcile = request.Reconcile
	hasSandbox := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReadyToStartContainers && c.Status == corev1.ConditionTrue
	})
	gate.noSandbox = gate.Node != "" && !started && !hasSandbox
	// The runtime's error has the path of the volume, which holds its name.
	gate.shut = slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(s corev1.ContainerStatus) bool {
		waiting := s.State.Waiting
		return waiting != nil && waiting.Reason == "CreateContainerError" && strings.Contains(waiting.Message, "/"+volume.Name+"/")
	})
	return gate, request.Sources
}

// observeDaemon is Observe for a pod with a Gate. report is nil unless it is this pod's.
func observeDaemon(gate *Gate, report *PodReport, servers []*NamespaceReport, now time.Time) (observed Observed) {
	var replicas []string
	for _, server := range servers {
		if server.Current(now) {
			replicas = append(replicas, server.Replicas...)
			observed.NodeFault = cmp.Or(observed.NodeFault, server.NodeFaults[gate.Node])
		}
	}
	if report != nil {
		observed.Report = &report.Agent
	}
	switch {
	case len(replicas) == 0:
		observed.NoServer = "no replica shows a sign of life; podplumb doctor says why"
	case report == nil || report.Replica == "":
		observed.NoDaemon = true
	case !slices.Contains(replicas, report.Replica):
		observed.NoServer = replicaDead
	}
	return observed
}

const daemonLog = "ask an admin to run podplumb doctor, and to read the daemon's log"

// judgeGate finds what keeps the containers of a pod with a Gate from starting, and then what leaves it unwatched.
func judgeGate(gate *Gate, daemon Observed) problem {
	current := daemon.Report != nil && daemon.NoServer == "" && !daemon.NoDaemon
	switch {
	case gate.mistake != "":
		return problemf(SetupFailed, "its volume for %s is not valid: %s: remove the volume, which the webhook adds, and %s", gate.Driver, gate.mistake, createAgain)
	case current && daemon.Report.Failure != "":
		return problemf(Held, "the daemon on its node %s cannot set it up: %s", gate.Node, daemon.Report.Failure)
	case daemon.NodeFault != "" && (gate.shut || gate.noSandbox && !current):
		return problemf(Held, "it waits for podplumb's daemon on its node %s, which %s: it starts by itself once that is put right, so %s",
			gate.Node, daemon.NodeFault, daemonLog)
	case gate.shut && current:
		return problemf(Starting, "it has been set up, and the kubelet is about to try its containers again")
	case gate.shut:
		return problemf(Held, "it waits for podplumb's daemon on its node %s, which has not set it up: it starts by itself once that is done; if this lasts, %s",
			gate.Node, daemonLog)
	case daemon.NoServer != "":
		return problemf(NoServer, "the daemon on its node has no server, so no edit reaches it: %s", daemon.NoServer)
	case !current:
		return problemf(NoDaemon, "podplumb's daemon on its node %s %s, so nothing vouches for its rules, and no edit reaches it: %s",
			gate.Node, cmp.Or(daemon.NodeFault, "does not report on it"), daemonLog)
	}
	return problem{}
}
