package inject

import (
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	podsecurity "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	kjson "sigs.k8s.io/json"

	"github.com/podplumb/podplumb/internal/wire/payload"
)

var podSecurityChecks = sync.OnceValues(func() (policy.Evaluator, error) { return policy.NewEvaluator(policy.DefaultChecks(), nil) })

// readBothWays decodes a pod as decisions read it, and whole for Pod Security's checks.
func readBothWays(data []byte) (*Pod, *corev1.Pod, error) {
	pod, err := ReadPod(data)
	if err != nil {
		return nil, nil, err
	}
	whole := new(corev1.Pod)
	return pod, whole, errors.Wrap(kjson.UnmarshalCaseSensitivePreserveInts(data, whole), "reading the pod")
}

// confine refuses whatever in a tenant's part of the pod could loosen a required profile.
func (p *Policy) confine(pod *Pod, whole *corev1.Pod) error {
	for _, err := range []error{p.checkBaseline(whole), p.checkContainers(&pod.Spec), checkProcesses(&whole.Spec), checkTokens(&whole.Spec), checkDNS(&whole.Spec), checkGated(&pod.Spec)} {
		if err != nil {
			return errors.Wrap(err, "the pod is under a required profile")
		}
	}
	return nil
}

// checkBaseline stands in for Pod Security, which our own containers force the namespace to turn off.
func (p *Policy) checkBaseline(pod *corev1.Pod) error {
	checks, err := podSecurityChecks()
	if err != nil {
		return errors.WithStack(err)
	}
	theirs := pod.Spec.DeepCopy()
	theirs.InitContainers = slices.DeleteFunc(theirs.InitContainers, func(c corev1.Container) bool { return isOurs(c.Name) })
	// A tenant can write a trusted container too, so it gets no more than what a mesh needs within the pod's network.
	for _, c := range slices.Concat(theirs.InitContainers, theirs.Containers) {
		if p.trusts(c.Name, c.Image) && c.SecurityContext != nil && c.SecurityContext.Capabilities != nil {
			has := c.SecurityContext.Capabilities
			has.Add = slices.DeleteFunc(has.Add, func(name corev1.Capability) bool { return name == netAdmin || name == netRaw })
		}
	}
	baseline := podsecurity.LevelVersion{Level: podsecurity.LevelBaseline, Version: podsecurity.LatestVersion()}
	if result := policy.AggregateCheckResults(checks.EvaluatePod(baseline, &pod.ObjectMeta, theirs)); !result.Allowed {
		return errors.Errorf("the pod must pass Pod Security baseline: %s", result.ForbiddenDetail())
	}
	return nil
}

func (p *Policy) checkContainers(pod *podSpec) error {
	check := func(c *container, trusted bool) error {
		if !trusted && !c.dropsNetRaw() {
			return errors.Errorf("container %s must drop NET_RAW, since raw sockets get past a firewall: add it to capabilities.drop", c.Name)
		}
		return checkApart(c)
	}
	for _, c := range pod.theirs() {
		if err := check(c, p.trusts(c.Name, c.Image)); err != nil {
			return err
		}
	}
	for _, c := range pod.EphemeralContainers {
		if err := check(&c, false); err != nil {
			return err
		}
	}
	return nil
}

// checkProcesses keeps our processes, and their files under /proc, out of the tenant's sight.
func checkProcesses(pod *corev1.PodSpec) error {
	hasOurs := slices.ContainsFunc(pod.InitContainers, func(c corev1.Container) bool { return isOurs(c.Name) })
	hasGate := slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == payload.GateVolume })
	if hasGate && !hasOurs {
		return nil
	}
	if pod.ShareProcessNamespace != nil && *pod.ShareProcessNamespace {
		return errors.New("the pod may not share processes with podplumb's containers: remove shareProcessNamespace")
	}
	for _, c := range pod.EphemeralContainers {
		if isOurs(c.TargetContainerName) {
			return errors.Errorf("container %s may not share processes with %s: target one of the pod's own containers", c.Name, c.TargetContainerName)
		}
	}
	return nil
}

// checkTokens keeps the app from registering in the agent's place, which would cut the agent off from updates.
func checkTokens(pod *corev1.PodSpec) error {
	forUs := func(source corev1.VolumeProjection) bool {
		return source.ServiceAccountToken != nil && strings.HasPrefix(source.ServiceAccountToken.Audience, payload.AudiencePrefix)
	}
	for _, v := range pod.Volumes {
		if v.Name != payload.TokenVolume && v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, forUs) {
			return errors.Errorf("the volume %s holds a token with podplumb's audience, which is only for the agent: remove it", v.Name)
		}
	}
	return nil
}

// checkDNS keeps the tenant from choosing $nameservers, which comes from the pod's resolv.conf.
func checkDNS(pod *corev1.PodSpec) error {
	const steers = "would change $nameservers"
	if pod.DNSPolicy == corev1.DNSDefault || pod.DNSPolicy == corev1.DNSNone {
		return errors.Errorf("dnsPolicy: %s %s: use ClusterFirst, with no dnsConfig.nameservers", pod.DNSPolicy, steers)
	}
	if pod.DNSConfig == nil {
		return nil
	}
	if len(pod.DNSConfig.Nameservers) > 0 {
		return errors.Errorf("dnsConfig.nameservers %s: remove it", steers)
	}
	// The API server takes any text for an option, and it is written into the file as it is.
	for _, option := range pod.DNSConfig.Options {
		if strings.ContainsFunc(option.Name, unicode.IsSpace) || option.Value != nil && strings.ContainsFunc(*option.Value, unicode.IsSpace) {
			return errors.Errorf("white space in the dnsConfig option %q %s: remove it", option.Name, steers)
		}
	}
	return nil
}
