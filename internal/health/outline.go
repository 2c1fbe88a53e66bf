package health

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/lang/grant"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// An Outline is what a spec asks of a pod's object. A pod that needs no setup container records no revision, so it
// is compared with this instead.
type Outline struct {
	// Network says that it has rules, links, routes or forwarding, which take one of our containers.
	Network      bool                    `json:"network,omitempty"`
	Reconcile    *bool                   `json:"reconcile,omitempty"`
	Sysctls      []profile.Sysctl        `json:"sysctls,omitempty"`
	NetAdmin     []profile.ContainerName `json:"netAdmin,omitempty"`
	FirewallMode profile.FirewallMode    `json:"firewallMode,omitempty"`
	ModeEnv      []profile.EnvName       `json:"modeEnv,omitempty"`
	// Grant is the value of grant.Label that it takes of a node's daemon, or empty for none.
	Grant string `json:"grant,omitempty"`
}

// OutlineOf outlines a spec.
func OutlineOf(spec *profile.Spec) *Outline {
	alone := profile.Plan{Sources: []profile.Source{{Spec: spec}}}
	outline := &Outline{
		Network:   alone.HasRules() || len(spec.Links)+len(spec.Routes)+len(spec.RouteRules)+len(spec.Forwarding) > 0,
		Reconcile: spec.Reconcile, Sysctls: spec.Sysctls, NetAdmin: spec.NetAdmin, FirewallMode: spec.FirewallMode,
	}
	for _, variable := range spec.FirewallModeEnv {
		outline.ModeEnv = append(outline.ModeEnv, variable.Name)
	}
	if need := grant.NeedOf(alone.Sources[0]); need.Level > grant.Default {
		outline.Grant = need.Level.String()
	}
	return outline
}

func (o *Outline) level() grant.Level { return grant.Of(map[string]string{grant.Label: o.Grant}) }

// ownSettings are the parts of a pod that the webhook sets without a container of ours.
type ownSettings struct {
	// sysctls holds a hash of each value, which can be long.
	sysctls    map[profile.SysctlName]uint64
	containers []appContainer
	// annotations outlines the pod's annotations, and unmet says what they ask for in vain.
	annotations Outline
	unmet       string
}

type appContainer struct {
	name profile.ContainerName
	// mode and env, the hashes of its variables' names, are set for one that the webhook gave NET_ADMIN.
	mode profile.FirewallMode
	env  []uint64
}

func ownSettingsOf(pod *corev1.Pod, injected bool) *ownSettings {
	own := new(ownSettings)
	if security := pod.Spec.SecurityContext; security != nil && len(security.Sysctls) > 0 {
		own.sysctls = map[profile.SysctlName]uint64{}
		for _, sysctl := range last(security.Sysctls) {
			var name profile.SysctlName
			if name.UnmarshalText([]byte(sysctl.Name)) == nil {
				own.sysctls[name] = hashOf(sysctl.Value)
			}
		}
	}
	for _, container := range last(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)) {
		if !IsOurs(container.Name) {
			own.containers = append(own.containers, appContainerOf(&container))
		}
	}
	request, err := annotation.Parse(pod.Annotations)
	if err != nil && !injected {
		own.unmet = clip("its annotations are wrong: " + err.Error())
	}
	if err != nil || request.Spec == nil {
		return own
	}
	asked := OutlineOf(request.Spec)
	if !injected {
		own.unmet = clip(own.lacks(asked, Outline{}))
	}
	// Only these overrule a profile. The keys are copied, since they may be parts of a long annotation.
	own.annotations = Outline{Reconcile: asked.Reconcile, FirewallMode: asked.FirewallMode}
	for _, sysctl := range asked.Sysctls {
		if _, set := own.sysctls[sysctl.Name]; set {
			own.annotations.Sysctls = append(own.annotations.Sysctls, profile.Sysctl{Name: profile.SysctlName(clip(string(sysctl.Name)))})
		}
	}
	return own
}

// last cuts a list to maxEntries. The webhook adds to the end.
func last[T any](list []T) []T { return list[max(0, len(list)-maxEntries):] }

var seed = maphash.MakeSeed()

// hashOf ignores how words are spaced, as the kernel does in a sysctl's value.
func hashOf(text string) uint64 { return maphash.String(seed, strings.Join(strings.Fields(text), " ")) }

// HasNetAdmin reports whether a container adds NET_ADMIN by name.
func HasNetAdmin(container *corev1.Container) bool {
	security := container.SecurityContext
	return security != nil && security.Capabilities != nil && slices.Contains(security.Capabilities.Add, "NET_ADMIN")
}

func appContainerOf(container *corev1.Container) appContainer {
	c := appContainer{name: profile.ContainerName(container.Name)}
	if HasNetAdmin(container) {
		c.mode = profile.FirewallMode(clip(env(container, payload.ModeEnv)))
	}
	if c.mode != "" {
		for _, variable := range last(container.Env) {
			c.env = append(c.env, hashOf(variable.Name))
		}
	}
	return c
}

// lacks names the first thing that a source asks for and the pod does not have, apart from what overruling sets.
func (own *ownSettings) lacks(asked *Outline, overruling Outline) string {
	if asked.Network {
		return "it has no container that sets up its network"
	}
	if asked.Reconcile != nil && *asked.Reconcile && overruling.Reconcile == nil {
		return "it has no agent"
	}
	for _, sysctl := range asked.Sysctls {
		overruled := slices.ContainsFunc(overruling.Sysctls, func(s profile.Sysctl) bool { return s.Name == sysctl.Name })
		if !overruled && own.sysctls[sysctl.Name] != hashOf(string(sysctl.Value)) {
			return fmt.Sprintf("%s is not set to %s", sysctl.Name, sysctl.Value)
		}
	}
	for _, c := range own.containers {
		named := slices.Contains(asked.NetAdmin, profile.AllContainers) || slices.Contains(asked.NetAdmin, c.name)
		switch {
		case c.mode == "" && named:
			return fmt.Sprintf("container %s was not given NET_ADMIN", c.name)
		case c.mode == "":
		case asked.FirewallMode != "" && overruling.FirewallMode == "" && c.mode != asked.FirewallMode:
			return fmt.Sprintf("container %s was not told the firewall mode %s", c.name, asked.FirewallMode)
		case slices.ContainsFunc(asked.ModeEnv, func(name profile.EnvName) bool { return !slices.Contains(c.env, hashOf(string(name))) }):
			return fmt.Sprintf("container %s lacks a variable of firewallModeEnv", c.name)
		}
	}
	return ""
}

// Plain reports whether nothing in a pod can be podplumb's work. If a profile is required of it, PlainPod then
// stands for it.
func (p *Pod) Plain() bool {
	return !p.OptsIn() && len(p.own.sysctls) == 0 && !slices.ContainsFunc(p.own.containers, func(c appContainer) bool { return c.mode != "" })
}

// PlainPod is a pod that has nothing of podplumb's.
func PlainPod(namespace, name string, labels Labels) *Pod {
	return &Pod{Namespace: namespace, Name: name, Labels: labels, own: &ownSettings{containers: []appContainer{{name: "of the app"}}}}
}
