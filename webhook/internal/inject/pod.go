package inject

import (
	"cmp"
	"iter"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	kjson "sigs.k8s.io/json"

	"github.com/podplumb/podplumb/internal/wire/payload"
)

// Pod is the part of a pod, or of a pod template, that decisions read. It is never written back: changes are a patch,
// so fields that are missing here, or newer than this program, survive.
type Pod struct {
	Metadata struct {
		Annotations map[string]string `json:"annotations"`
		Labels      map[string]string `json:"labels"`
	} `json:"metadata"`
	Spec podSpec `json:"spec"`
}

type podSpec struct {
	InitContainers      []initContainer               `json:"initContainers"`
	Containers          []container                   `json:"containers"`
	EphemeralContainers []container                   `json:"ephemeralContainers"`
	Volumes             []volume                      `json:"volumes"`
	ImagePullSecrets    []corev1.LocalObjectReference `json:"imagePullSecrets"`
	SecurityContext     *podSecurity                  `json:"securityContext"`
	Resources           corev1.ResourceRequirements   `json:"resources"`
	HostNetwork         bool                          `json:"hostNetwork"`
	HostIPC             bool                          `json:"hostIPC"`
	HostUsers           *bool                         `json:"hostUsers"`
	RuntimeClassName    string                        `json:"runtimeClassName"`
	DNSPolicy           corev1.DNSPolicy              `json:"dnsPolicy"`
	DNSConfig           struct {
		Nameservers []string `json:"nameservers"`
	} `json:"dnsConfig"`
	OS           corev1.PodOS `json:"os"`
	NodeSelector struct {
		OS corev1.OSName `json:"kubernetes.io/os"`
	} `json:"nodeSelector"`
}

type podSecurity struct {
	user
	Sysctls []corev1.Sysctl `json:"sysctls"`
}

type user struct {
	RunAsUser    *int64 `json:"runAsUser"`
	RunAsNonRoot *bool  `json:"runAsNonRoot"`
}

// volume has the sources that our own volumes use.
type volume struct {
	Name      string                        `json:"name"`
	EmptyDir  *corev1.EmptyDirVolumeSource  `json:"emptyDir,omitempty"`
	Projected *corev1.ProjectedVolumeSource `json:"projected,omitempty"`
	CSI       *corev1.CSIVolumeSource       `json:"csi,omitempty"`
}

type container struct {
	Name            string                        `json:"name"`
	Image           string                        `json:"image"`
	SecurityContext *containerSecurity            `json:"securityContext"`
	Resources       corev1.ResourceRequirements   `json:"resources"`
	VolumeMounts    []mount                       `json:"volumeMounts"`
	RestartPolicy   corev1.ContainerRestartPolicy `json:"restartPolicy"`
	// init marks an init container.
	init bool
	// Env is the bulk of most pods, and is read only for a container that gets a variable.
	Env   jsontext.Value `json:"env"`
	Ports []struct {
		Name string `json:"name"`
		Port int32  `json:"containerPort"`
	} `json:"ports"`
	LivenessProbe  probe `json:"livenessProbe"`
	ReadinessProbe probe `json:"readinessProbe"`
	StartupProbe   probe `json:"startupProbe"`
	Lifecycle      struct {
		PostStart probe `json:"postStart"`
		PreStop   probe `json:"preStop"`
	} `json:"lifecycle"`
}

type containerSecurity struct {
	user
	Privileged   bool                 `json:"privileged"`
	Capabilities *corev1.Capabilities `json:"capabilities"`
}

type mount struct {
	Name        string `json:"name"`
	MountPath   string `json:"mountPath"`
	ReadOnly    bool   `json:"readOnly,omitempty"`
	SubPath     string `json:"subPath,omitempty"`
	SubPathExpr string `json:"subPathExpr,omitempty"`
}

// probe is a probe or a lifecycle hook: a way in which the kubelet connects to the pod.
type probe struct {
	HTTPGet   probePort `json:"httpGet"`
	TCPSocket probePort `json:"tcpSocket"`
	GRPC      probePort `json:"grpc"`
}

type probePort struct {
	Port intstr.IntOrString `json:"port"`
}

// initContainer may be one of ours, which is then read whole.
type initContainer struct {
	container
	whole *corev1.Container
	// hasUnknown says that whole lacks some field of the container's.
	hasUnknown bool
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *initContainer) UnmarshalJSON(data []byte) error {
	c.init = true
	if err := json.Unmarshal(data, &c.container); err != nil || !isOurs(c.Name) {
		return errors.WithStack(err)
	}
	c.whole = new(corev1.Container)
	unknown, err := kjson.UnmarshalStrict(data, c.whole, kjson.DisallowUnknownFields)
	c.hasUnknown = len(unknown) > 0
	return errors.WithStack(err)
}

// ReadPod decodes a pod or a pod template from JSON.
func ReadPod(data []byte) (*Pod, error) {
	pod := new(Pod)
	return pod, errors.Wrap(json.Unmarshal(data, pod), "reading the pod")
}

// HasRuntimeClass reports whether the pod names a RuntimeClass.
func (p *Pod) HasRuntimeClass() bool { return p.Spec.RuntimeClassName != "" }

func (s *podSpec) hasUserNamespace() bool { return s.HostUsers != nil && !*s.HostUsers }

func (s *podSpec) runsOnWindows() bool {
	return s.OS.Name == corev1.Windows || s.NodeSelector.OS == corev1.Windows
}

func isOurs(container string) bool {
	return container == payload.SysctlContainer || container == payload.SetupContainer || container == payload.AgentContainer
}

// theirs yields each container that is not ours, with its index in its own list.
func (s *podSpec) theirs() iter.Seq2[int, *container] {
	return func(yield func(int, *container) bool) {
		for i := range s.InitContainers {
			if c := &s.InitContainers[i]; c.whole == nil && !yield(i, &c.container) {
				return
			}
		}
		for i := range s.Containers {
			if !yield(i, &s.Containers[i]) {
				return
			}
		}
	}
}

// path is that of the container in a patch, if it has this index.
func (c *container) path(index int) string {
	if c.init {
		return initContainersPath + "/" + strconv.Itoa(index)
	}
	return "/spec/containers/" + strconv.Itoa(index)
}

// ours returns the container of ours by that name that the pod has already, or nil.
func (s *podSpec) ours(name string) *corev1.Container {
	for _, c := range s.InitContainers {
		if c.Name == name {
			return c.whole
		}
	}
	return nil
}

// probePorts lists the ports that the kubelet connects to, in order.
func (s *podSpec) probePorts() []uint16 {
	var ports []uint16
	for _, c := range s.theirs() {
		for _, p := range []probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe, c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
			for _, target := range []probePort{p.HTTPGet, p.TCPSocket, p.GRPC} {
				if port := c.resolve(target.Port); port > 0 && port <= 0xffff {
					ports = append(ports, uint16(port))
				}
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

func (c *container) resolve(port intstr.IntOrString) int {
	for _, named := range c.Ports {
		if port.Type == intstr.String && named.Name == port.StrVal {
			return int(named.Port)
		}
	}
	return port.IntValue()
}

// runsAsNonRoot reports whether the pod's spec says that the container's user is not root. The image may say so too.
func (s *podSpec) runsAsNonRoot(c *container) bool {
	var effective user
	if s.SecurityContext != nil {
		effective = s.SecurityContext.user
	}
	if own := c.SecurityContext; own != nil {
		effective = user{cmp.Or(own.RunAsUser, effective.RunAsUser), cmp.Or(own.RunAsNonRoot, effective.RunAsNonRoot)}
	}
	if effective.RunAsUser != nil {
		return *effective.RunAsUser != 0
	}
	return effective.RunAsNonRoot != nil && *effective.RunAsNonRoot
}
