package selectors

import (
	"context"
	"encoding/json"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"
	registration "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	admission "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	"k8s.io/client-go/rest"

	"github.com/podplumb/podplumb/internal/install/names"
)

// The registration is compared this often, and at once when a selector has changed.
const recheck = 5 * time.Second

// Registrar keeps the entries of the selecting profiles in the install's two webhook configurations. It leaves the
// installer's entries as they are, and the installer's apply leaves these.
type Registrar struct {
	index   *Index
	client  rest.Interface
	install names.Install
	checked time.Time
	// registered is the State that the configurations were last found to have.
	registered atomic.Pointer[State]
}

// NewRegistrar makes no request.
func NewRegistrar(config *rest.Config, install names.Install, index *Index) (*Registrar, error) {
	client, err := admission.NewForConfig(config)
	if err != nil {
		return nil, errors.Wrap(err, "making a client for the registration")
	}
	return &Registrar{index: index, client: client.RESTClient(), install: install}, nil
}

// Sync is for one replica to call about once a second. What it writes counts as registered from the next call on, by
// when the API servers have read it.
func (r *Registrar) Sync(ctx context.Context) error {
	state := r.index.State()
	if reflect.DeepEqual(state, r.registered.Load()) && time.Since(r.checked) < recheck {
		return nil
	}
	r.checked = time.Time{}
	// With only the validating entries a pod is refused, and with only the mutating ones it could evade its profile.
	validating, err := r.sync(ctx, "validatingwebhookconfigurations", r.install.Validating(), state)
	if err != nil {
		r.registered.Store(nil)
		return err
	}
	mutating, err := r.sync(ctx, "mutatingwebhookconfigurations", r.install.Mutating(), state)
	switch {
	case err != nil:
		r.registered.Store(nil)
	case validating && mutating:
		r.registered.Store(state)
		r.checked = time.Now()
	}
	return err
}

// configuration is one of either kind: a mutating entry has every field of a validating one.
type configuration struct {
	Metadata metav1.ObjectMeta              `json:"metadata"`
	Webhooks []registration.MutatingWebhook `json:"webhooks"`
}

// sync reports whether the configuration was right already.
func (r *Registrar) sync(ctx context.Context, resource, name string, state *State) (bool, error) {
	var live configuration
	text, err := r.client.Get().Resource(resource).Name(name).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(text, &live)
	}
	if err != nil {
		return false, errors.Wrapf(err, "reading %s/%s", resource, name)
	}
	wanted := entriesFor(live.Webhooks, state)
	if equality.Semantic.DeepEqual(wanted, live.Webhooks) {
		return true, nil
	}
	patch, err := json.Marshal(configuration{metav1.ObjectMeta{ResourceVersion: live.Metadata.ResourceVersion}, wanted})
	if err == nil {
		err = r.client.Patch(types.MergePatchType).Resource(resource).Name(name).Body(patch).Do(ctx).Error()
	}
	return false, errors.Wrapf(err, "writing %s/%s", resource, name)
}

// Waiting reports whether a profile has selectors by which the API server does not yet send its pods.
func (r *Registrar) Waiting(name string) bool {
	selection := r.index.State().Selections[name]
	registered := r.registered.Load()
	return selection != nil && (registered == nil || !reflect.DeepEqual(selection, registered.Selections[name]))
}
