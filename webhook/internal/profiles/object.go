package profiles

import (
	"encoding/json"
	"slices"

	"github.com/pkg/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// object is a profile of either kind on its way from the API server. Its spec stays text until our own parser reads
// it: as an unstructured map, a list of thousands of profiles would take ten times the memory.
type object struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec"`
}

type list struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []*object `json:"items"`
}

func (o *object) key() Key { return Key{o.Namespace, o.Name} }

func (o *object) clone() *object { return &object{o.TypeMeta, *o.DeepCopy(), slices.Clone(o.Spec)} }

// DeepCopyObject implements runtime.Object.
func (o *object) DeepCopyObject() runtime.Object { return o.clone() }

// DeepCopyObject implements runtime.Object.
func (l *list) DeepCopyObject() runtime.Object {
	c := &list{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for _, item := range l.Items {
		c.Items = append(c.Items, item.clone())
	}
	return c
}

func resourceOf(kind profile.Kind) string {
	if kind == profile.ClusterNetProfile {
		return "clusternetprofiles"
	}
	return "netprofiles"
}

func newClient(config *rest.Config) (*rest.RESTClient, error) {
	version := schema.GroupVersion{Group: "podplumb.io", Version: "v1"}
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, version)
	for _, kind := range []profile.Kind{profile.NetProfile, profile.ClusterNetProfile} {
		scheme.AddKnownTypeWithName(version.WithKind(string(kind)), &object{})
		scheme.AddKnownTypeWithName(version.WithKind(string(kind)+"List"), &list{})
	}
	config = rest.CopyConfig(config)
	config.GroupVersion, config.APIPath = &version, "/apis"
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	return client, errors.Wrap(err, "making a client for profiles")
}
