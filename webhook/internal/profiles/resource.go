package profiles

import "k8s.io/apimachinery/pkg/runtime/schema"

// Resource is where the API server keeps the profile, for clients that write its status or read only its metadata.
func (k Key) Resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "podplumb.io", Version: "v1", Resource: resourceOf(k.Kind())}
}
