// Command crdgen writes the CRDs from the Go types in netsetup/profile. It is a module of its own
// so that controller-tools stays out of the product. Run it with `go generate ./deployments`.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

const header = "# Generated from netsetup/profile by `go generate ./deployments`. Do not edit.\n"

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: crdgen MODULE-DIR OUTPUT-DIR")
	}
	spec, err := specSchema(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for _, crd := range []*apiextensionsv1.CustomResourceDefinition{
		definition("NetProfile", "nprof", apiextensionsv1.NamespaceScoped, spec,
			"A NetProfile holds sysctls, firewall rules, NAT, links and routes for the pods of its namespace that name it in the annotation podplumb.io/profile."),
		definition("ClusterNetProfile", "cnprof", apiextensionsv1.ClusterScoped, spec,
			"A ClusterNetProfile is a NetProfile for every namespace. A pod names it as cluster/NAME, and a namespace requires it with the label podplumb.io/require."),
	} {
		if err := write(filepath.Join(os.Args[2], crd.Spec.Names.Plural+".yaml"), crd); err != nil {
			log.Fatal(err)
		}
	}
}

func definition(kind, short string, scope apiextensionsv1.ResourceScope, spec schema, description string) *apiextensionsv1.CustomResourceDefinition {
	singular := strings.ToLower(kind)
	root := schema{
		Type:                   "object",
		Description:            description,
		XPreserveUnknownFields: new(true),
		Properties: map[string]schema{
			"apiVersion": {Type: "string"},
			"kind":       {Type: "string"},
			"metadata":   {Type: "object"},
			"spec":       spec,
			"status": {Type: "object", Description: "Status counts the running pods whose agent follows this profile.", Properties: map[string]schema{
				"pods":               {Type: "integer", Description: "Pods is how many pods' agents follow the profile. Pods without reconcile are not counted."},
				"upToDate":           {Type: "integer", Description: "UpToDate is how many of them have applied the observed generation."},
				"observedGeneration": {Type: "integer", Format: "int64", Description: "ObservedGeneration is the generation that the counts are about."},
				"servers": {Type: "array", Description: "Servers holds each server replica's share, from which the counts are added up.",
					Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &schema{Type: "object", Properties: map[string]schema{
						"install":  {Type: "string", Description: "Install is the namespace and name of the replica's install."},
						"replica":  {Type: "string", Description: "Replica is the name of its pod."},
						"pods":     {Type: "integer", Description: "Pods is how many pods follow the profile through any replica of the install."},
						"upToDate": {Type: "integer", Description: "UpToDate is how many are connected to this replica and up to date."},
					}}}},
			}},
		},
	}
	return &apiextensionsv1.CustomResourceDefinition{
		TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
		// Installs share the CRDs, so no label names one of them.
		ObjectMeta: metav1.ObjectMeta{Name: singular + "s.podplumb.io", Labels: map[string]string{"app.kubernetes.io/name": "podplumb", "app.kubernetes.io/part-of": "podplumb"}},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "podplumb.io",
			Scope: scope,
			Names: apiextensionsv1.CustomResourceDefinitionNames{
				Kind: kind, ListKind: kind + "List", Singular: singular, Plural: singular + "s", ShortNames: []string{short}, Categories: []string{"podplumb"},
			},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema:       &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &root},
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
				AdditionalPrinterColumns: []apiextensionsv1.CustomResourceColumnDefinition{
					{Name: "Mode", Type: "string", JSONPath: ".spec.firewallMode"},
					{Name: "Reconcile", Type: "string", JSONPath: ".spec.reconcile"},
					{Name: "Pods", Type: "integer", JSONPath: ".status.pods"},
					{Name: "Up-to-date", Type: "integer", JSONPath: ".status.upToDate"},
					{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"},
				},
			}},
		},
	}
}

func write(path string, crd *apiextensionsv1.CustomResourceDefinition) error {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(crd)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	delete(fields, "status")
	text, err := yaml.Marshal(fields)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, append([]byte(header), text...), 0o644)
}
