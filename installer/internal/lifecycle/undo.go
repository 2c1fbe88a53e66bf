package lifecycle

import (
	"context"
	"slices"
	"time"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/installer/internal/options"
	"github.com/podplumb/podplumb/installer/internal/workload"
	"github.com/podplumb/podplumb/internal/manifest"
)

// undoPatience is long, since an API server that is slow or failing is a likely reason for an undo,
// and half of one leaves options in force that do not work. A second Ctrl-C ends it.
const undoPatience = 3 * time.Minute

// wayBack returns the options in force, or nil if there are none that can be read. A request that
// fails is an error, or an upgrade would pass for a first install and never be undone.
func (r Run) wayBack(ctx context.Context) (*options.Options, error) {
	previous, err := options.Recorded(ctx, r.Client)
	if errors.Is(err, options.ErrNotInstalled) || errors.As(err, new(options.UnreadableError)) {
		return nil, nil
	}
	return previous, err
}

// reconfigure gives the replicas their rights and their record from before an upgrade,
// or they would go on trying the new options until the old certificate expired.
func (in installation) reconfigure(ctx context.Context, cause error) error {
	return in.undo(ctx, cause, in.configuration(in.previous))
}

// rollBack brings back the replicas from before an upgrade, since pods may already depend on the
// webhook. The new certificate stays: it is in use, and the rights are now its.
func (in installation) rollBack(ctx context.Context, cause error) error {
	in.previous.Certificates = in.options.Certificates
	return in.undo(ctx, cause, append(workload.Objects(in.previous), manifest.Of(in.previous.Record())))
}

// undo applies the objects of the previous options, even if cause was the end of ctx.
func (in installation) undo(ctx context.Context, cause error, objects []*unstructured.Unstructured) error {
	if slices.Equal(in.previous.Args(), in.options.Args()) {
		return cause
	}
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), undoPatience, errors.Errorf("gave up after %s", undoPatience))
	defer cancel()
	in.Progress("putting the previous options back")
	for _, object := range objects {
		err := kube.Wait(ctx, in.Progress, func() (string, error) {
			err := in.apply(ctx, object)
			if err != nil && ctx.Err() == nil && !kube.Refused(err) {
				return "the API server (" + err.Error() + ")", nil
			}
			return "", err
		})
		if err != nil {
			return errors.Wrapf(cause, "the previous options could not be put back (%v), so install them again", err)
		}
	}
	in.Progress("the previous options are back in force")
	return cause
}
