package profilestatus

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
)

// This file adds to a count what the cluster requires of pods, whether or not there are any.

func (c *counter) requiredIn(namespace string) (in required.Namespace) {
	if wanted := c.wanted[namespace]; wanted != nil {
		in = wanted.Required
	}
	return in
}

func (c *counter) addNamespace(object *corev1.Namespace, in required.Namespace, served bool, by delivery.Kind) error {
	name := object.Name
	confinement := health.ConfinementOf(object.Labels, by)
	c.namespaces[name] = namespace{served, confinement}
	if _, labelled := object.Labels[annotation.RequireLabel]; !labelled && len(in.Selecting) == 0 {
		return nil
	}
	c.wanted[name] = &health.Wanted{Required: in, Profiles: map[agentapi.Ref]health.Profile{}}
	if object.DeletionTimestamp != nil {
		return nil
	}
	var labelled health.Profile
	for _, wanted := range in.Of(nil) {
		now, err := c.want(name, agentapi.Ref{Kind: profile.ClusterNetProfile, Name: wanted}, confinement.Level != "", served)
		if err != nil {
			return err
		}
		if wanted == in.Labelled {
			labelled = now
		} else if reason := health.Unfit(object.Labels, wanted, now, by); reason != "" {
			c.close(wanted, "no pod that it selects can be created in the namespace "+name+": "+reason)
		}
	}
	reason := health.Closed(object.Labels, labelled, by)
	if reason != "" && served {
		c.closed = append(c.closed, name)
	}
	if reason != "" && in.Labelled != "" {
		c.close(in.Labelled, "no pod can be created in the namespace "+name+": "+reason)
	}
	return nil
}

func (c *counter) close(profileName, reason string) {
	u := c.usage(profiles.Key{Name: profileName})
	u.closed = first(u.closed, reason)
}

func (c *counter) addSelections(selections required.Selections, waiting func(name string) bool) (err error) {
	for name := range selections {
		key := profiles.Key{Name: name}
		if _, read := c.read[key]; !read {
			if c.read[key], err = c.outlines.profile(c.ctx, key, false); err != nil {
				return err
			}
		}
		c.usage(key).unregistered = waiting(name)
	}
	return nil
}
