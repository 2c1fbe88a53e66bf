package lifecycle

import (
	"context"
	"slices"

	"github.com/pkg/errors"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/podplumb/podplumb/deployments"
	"github.com/podplumb/podplumb/installer/internal/certs"
	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/installer/internal/registration"
	"github.com/podplumb/podplumb/installer/internal/workload"
	"github.com/podplumb/podplumb/internal/manifest"
	"github.com/podplumb/podplumb/internal/names"
)

// preflight refuses, before anything is written, what could not work or would harm somebody else's objects.
func (in installation) preflight(ctx context.Context) error {
	release, err := in.Client.Version(ctx)
	if err != nil {
		return err
	}
	if err := kube.Supported(release); err != nil {
		return err
	}
	if err := registration.CheckNamespace(ctx, in.Client); err != nil {
		return err
	}
	o := in.options
	credentials, err := o.Credentials()
	if err != nil {
		return err
	}
	objects := slices.Concat(secrets(o.ID, o.Certificates.Written(o.ID)...), credentials, workload.Objects(o), registration.Refs(o.ID), in.configuration(o))
	for _, object := range objects {
		live, err := in.Client.Live(ctx, object)
		if err != nil {
			return err
		}
		if live != nil && !in.Client.Owns(live) {
			return errors.Errorf("%s exists and is not podplumb's: choose another --name, or remove it", kube.Ref(object))
		}
	}
	if o.Certificates.TLSSecret != "" {
		_, err = certs.Inspect(ctx, in.Client, o.Certificates, nil)
	}
	return err
}

// secrets returns Secrets with nothing but their names.
func secrets(id names.Install, called ...string) []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for _, name := range called {
		objects = append(objects, manifest.Of(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: id.Namespace}}))
	}
	return objects
}

// shared reports whether other installs, or other software, may use an object too.
func shared(object *unstructured.Unstructured) bool {
	return object.GetKind() == "Namespace" || object.GetKind() == "CustomResourceDefinition"
}

// removeOldJobs leaves only the Job that stands for the present options. An old one that is still
// retrying would undo this run, and a finished one would keep a return to its options from running.
func (in installation) removeOldJobs(ctx context.Context) error {
	jobs, err := in.Client.BatchV1().Jobs(in.Client.ID.Namespace).List(ctx, in.Client.Select(names.Installer))
	if err != nil {
		return errors.Wrap(err, "listing earlier installer Jobs")
	}
	objects := deployments.Objects(in.options.Deployment())
	present := objects[len(objects)-1].GetName()
	for _, job := range jobs.Items {
		superseded := slices.ContainsFunc(jobs.Items, func(other batchv1.Job) bool { return job.CreationTimestamp.Before(&other.CreationTimestamp) })
		// Inside a Job, the one that is unfinished is this run, whatever Helm or kustomize has named it.
		outdated := job.Name != present && (job.Status.CompletionTime != nil || !in.SkipPrerequisites)
		if !superseded && !outdated {
			continue
		}
		object := manifest.Of(&batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: job.Name, Namespace: job.Namespace}})
		if err := in.Client.Delete(ctx, object); err != nil {
			return err
		}
		in.Progress(kube.Ref(object) + " deleted")
	}
	return nil
}
