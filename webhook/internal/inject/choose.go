package inject

import (
	"fmt"
	"slices"

	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/internal/lang/grant"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// chooseDelivery gives a pod containers wherever the node's daemon cannot or may not serve it. Pod Security judges those.
func (d *decision) chooseDelivery() (deliverer, error) {
	if err := d.checkAskedDelivery(); err != nil {
		return nil, err
	}
	containers := &byContainers{decision: d}
	if d.policy.Delivery != delivery.Node || d.asked == delivery.Containers || !d.hasWorkForNode() {
		return containers, nil
	}
	need := grant.Highest(d.plan)
	level, err := d.namespace.Cluster.level(need.Level)
	if err != nil {
		return nil, err
	}
	obstacle, err := d.obstacleToNode()
	switch {
	case err != nil:
		return nil, err
	case obstacle != "":
	case need.Level > level:
		obstacle = need.String()
		if len(d.plan.NetAdmin) == 0 {
			d.Grant = need.Level.Label()
		}
	case len(d.plan.NetAdmin) > 0 && grant.GuardsSource(d.plan, level):
		obstacle = "a container with NET_ADMIN could remove the rule against forged sources, which only the namespace label " + grant.All.Label() + " does without"
	default:
		return &byNode{decision: d, level: level}, nil
	}
	containers.whyNotNode = obstacle
	return containers, nil
}

func (d *decision) checkAskedDelivery() error {
	var mistake string
	switch {
	case d.asked == "" || d.asked == d.policy.Delivery:
		return nil
	case d.asked == delivery.Node:
		mistake = "this install has no node daemon: remove the annotation, or ask an admin to install podplumb with --delivery node"
	case d.underRequired() && d.policy.Delivery == delivery.Node:
		mistake = "a pod under a required profile cannot choose its delivery: remove the annotation"
	default:
		return nil
	}
	return annotation.Delivery.At(1).Saying("%s", mistake)
}

// hasWorkForNode reports whether the pod asks for something now, or can by an edit of a profile.
func (d *decision) hasWorkForNode() bool {
	if d.pod.HostNetwork || d.pod.runsOnWindows() || d.isStatic() { // checkPod has refused those that ask for anything
		return false
	}
	hasProfiles := slices.ContainsFunc(d.plan.Sources, func(s profile.Source) bool { return s.Kind != profile.Annotations })
	return len(d.plan.Sysctls) > 0 || d.configuresNetwork() || hasProfiles && !d.plan.DeclinesReconcile()
}

// obstacleToNode says why the daemon could not do what the pod asks, whatever it is granted.
func (d *decision) obstacleToNode() (string, error) {
	if class := d.pod.RuntimeClassName; class != "" {
		handler := ""
		if lookUp := d.namespace.Cluster.RuntimeHandler; lookUp != nil {
			var err error
			if handler, err = lookUp(class); err != nil {
				return "", err
			}
		}
		if handler == "" || !delivery.NodeServesHandler(handler) {
			return fmt.Sprintf("the RuntimeClass %s is not known to use the node's network stack", class), nil
		}
	}
	if !d.pod.hasUserNamespace() {
		return "", nil
	}
	usesIPTables := func() bool { return d.mode != profile.ModeAuto && d.mode != profile.ModeNFTables }
	if what := delivery.InsideUserNamespaceOnly(d.plan, usesIPTables); what != "" {
		return fmt.Sprintf("with hostUsers: false, %s can be set only from inside the pod", what), nil
	}
	return "", nil
}
