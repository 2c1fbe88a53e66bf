package lint

import (
	"slices"
	"strings"

	"github.com/podplumb/podplumb/internal/lang/sysctlkey"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// ForwardsWithoutSNAT reports whether a plan turns forwarding on, and translates no source on a link of the CNI.
// Under the source guard, such a pod can forward nothing to the cluster's network but the replies to its own DNAT.
func ForwardsWithoutSNAT(plan *profile.Plan) bool {
	forwards := slices.ContainsFunc(plan.Sysctls, func(s profile.Setting) bool { return sysctlkey.Forwards(s.Name) && s.Value != "0" })
	translates := slices.ContainsFunc(plan.Sources, func(source profile.Source) bool {
		return slices.ContainsFunc(source.Spec.SNAT, translatesOnCNILink)
	})
	return forwards && !translates
}

func translatesOnCNILink(rule profile.NATRule) bool {
	return rule.Action != profile.NATSkip && (len(rule.Out) == 0 || slices.ContainsFunc(rule.Out, mayBeCNILink))
}

func mayBeCNILink(name profile.Interface) bool {
	prefix, wild := strings.CutSuffix(string(name), "*")
	if name == profile.Uplink || cniLink().MatchString(prefix) {
		return true
	}
	return wild && (strings.HasPrefix("eth", prefix) || strings.HasPrefix("net", prefix))
}
