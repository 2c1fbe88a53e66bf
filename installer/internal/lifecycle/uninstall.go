package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pkg/errors"
	"github.com/spf13/pflag"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/podplumb/podplumb/installer/internal/deployment"
	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/installer/internal/options"
	"github.com/podplumb/podplumb/installer/internal/pki/rotation"
	"github.com/podplumb/podplumb/installer/internal/registration"
	"github.com/podplumb/podplumb/internal/install/objects"
	"github.com/podplumb/podplumb/internal/lang/annotation"
)

// CheckUnrequired refuses while the install holds a namespace to a profile. Such a namespace is exempt from Pod
// Security for the sake of our containers, so without the webhook its tenants could run any pod. The recorded
// options are nil if the cluster has none.
func (r Run) CheckUnrequired(ctx context.Context, recorded *options.Options) error {
	configs, err := registration.Live(ctx, r.Client)
	if err != nil {
		return err
	}
	if recorded != nil {
		configs = append(configs, registration.Wanted(recorded, nil, nil)...)
	}
	required, err := registration.RequiredNamespaces(ctx, r.Client, configs)
	if err != nil || len(required) == 0 {
		return err
	}
	return errors.Errorf("these namespaces require a profile, so nothing was removed: %s\n"+
		"Without podplumb their tenants could start pods with no rules, and privileged ones where Pod Security allows it.\n"+
		"Raise their Pod Security level and remove their label %s, or the appliesTo that selects them, first. To open them as they are, run: %s",
		strings.Join(required, ", "), annotation.RequireLabel, r.forceCommand())
}

func (r Run) forceCommand() string {
	id := r.Client.ID
	command := fmt.Sprintf("podplumb uninstall --name %s --namespace %s --force", id.Name, id.Namespace)
	if r.SkipPrerequisites {
		command += " --skip-prerequisites"
	}
	return command
}

// Uninstall removes the install. With purge it removes the CRDs too, and with them every profile.
// With force it removes the node daemon although pods depend on it.
func (r Run) Uninstall(ctx context.Context, purge, force bool) error {
	id := r.Client.ID
	// Only the objects' names matter here, and no option changes those.
	o := options.New(pflag.NewFlagSet("", pflag.ContinueOnError))
	o.ID = id

	// A Job that is still installing would put things back.
	if !r.SkipPrerequisites {
		if err := r.removeJobs(ctx, func(batchv1.Job, []batchv1.Job) bool { return true }); err != nil {
			return err
		}
	}
	// The registration goes first, so that no pod waits for a webhook that is gone.
	registrations := append(registration.Refs(id), registration.ProbeConfig(id, nil))
	if err := r.remove(ctx, slices.Concat(registrations, deployment.Objects(o))...); err != nil {
		return err
	}
	// A replica repairs its Secrets for as long as it runs.
	err := kube.Wait(ctx, r.Progress, func() (string, error) {
		pods, err := deployment.Pods(ctx, r.Client)
		if slices.ContainsFunc(pods, deployment.Alive) {
			return "the webhook's pods to stop", nil
		}
		return "", err
	})
	if err != nil {
		return err
	}
	// A pod may have been admitted since the first check.
	if !force {
		if err := r.CheckNoDependents(ctx, "only the webhook"); err != nil {
			return err
		}
	}
	if err := r.removeDaemon(ctx); err != nil {
		return err
	}
	if err := r.removeNodeRBAC(ctx); err != nil {
		return err
	}
	stored := secrets(id, id.TLS(), id.CA(), id.AgentCA(), id.TrustStore())
	if err := r.remove(ctx, append(stored, rotation.ReplicasConfigMap(id), objects.Of(o.Record()))...); err != nil {
		return err
	}
	// Under --tls-secret the Job has no right to requests, and has made none.
	if err := rotation.DeleteRequests(ctx, r.Client, ""); err != nil && (!r.SkipPrerequisites || !apierrors.IsForbidden(err)) {
		return err
	}
	if r.SkipPrerequisites {
		return nil
	}
	return r.removePrerequisites(ctx, prerequisites(o.Deployment()), purge)
}

// remove deletes those of objects that exist and are this install's.
func (r Run) remove(ctx context.Context, list ...*unstructured.Unstructured) error {
	for _, object := range list {
		live, err := r.Client.Live(ctx, object)
		switch {
		case err != nil:
			return err
		case live == nil:
		case !r.Client.Owns(live):
			r.Progress(kube.Ref(object) + " stays: podplumb did not make it")
		default:
			if err := r.delete(ctx, object); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r Run) delete(ctx context.Context, object *unstructured.Unstructured) error {
	if err := r.Client.Delete(ctx, object); err != nil {
		return err
	}
	r.Progress(kube.Ref(object) + " deleted")
	return nil
}
