package main

import (
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The schemas of what the server writes. The Go types are in internal/health and webhook/internal/profilestatus.

type (
	properties = map[string]schema
	column     = apiextensionsv1.CustomResourceColumnDefinition
)

func text(description string) schema { return schema{Type: "string", Description: description} }

func number(description string) schema {
	return schema{Type: "integer", Format: "int64", Description: description}
}

func flag(description string) schema { return schema{Type: "boolean", Description: description} }

func timestamp(description string) schema {
	return schema{Type: "string", Format: "date-time", Description: description}
}

func object(description string, fields properties) schema {
	return schema{Type: "object", Description: description, Properties: fields}
}

func anyObject(description string) schema {
	return schema{Type: "object", Description: description, XPreserveUnknownFields: new(true)}
}

func listOf(description string, item schema) schema {
	return schema{Type: "array", Description: description, Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &item}}
}

func mapOf(description string, value schema) schema {
	return schema{Type: "object", Description: description, AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: &value}}
}

var profileStatus = object("Status says how far the profile has reached the pods that use it.", properties{
	"pods":               number("Pods is how many pods use the profile or should, with an agent or without, and have not ended."),
	"upToDate":           number("UpToDate is how many of them have the observed generation in force."),
	"observedGeneration": number("ObservedGeneration is the generation that the counts are about."),
	"conditions": listOf("Conditions are Active (new pods get this generation) and Ready (and every pod that should has it in force).", object("", properties{
		"type":               text("Type is Active or Ready."),
		"status":             text("Status is True or False."),
		"observedGeneration": number("ObservedGeneration is the generation that the condition is about."),
		"lastTransitionTime": timestamp("LastTransitionTime is when the status last changed."),
		"reason":             text("Reason is the cause in one word."),
		"message":            text("Message is the cause in a sentence."),
	})),
})

func podReports() *apiextensionsv1.CustomResourceDefinition {
	return reportDefinition("PodReport",
		"A PodReport is the last word of the agent in the pod of the same name, or of its node's daemon about it. Only podplumb's server writes it. `podplumb pods` says whether it is current, and what it means.",
		properties{
			"podUID":    text("PodUID tells the pod from an earlier one of its name."),
			"replica":   text("Replica is the server process that holds the agent's connection. It is empty once that has ended."),
			"connected": timestamp("Connected is when that connection began."),
			"agent": object("Agent is what the agent said.", properties{
				"profiles": listOf("Profiles are the revisions in force.", object("", properties{
					"kind": text("Kind is NetProfile or ClusterNetProfile."), "name": text("Name is the profile's."),
					"uid": text("UID is the profile's."), "generation": number("Generation is the one in force."),
				})),
				"drift":    text("Drift is what the agent cannot keep repaired."),
				"refusal":  text("Refusal says why an edit is not in force."),
				"restart":  text("Restart is the part of an edit that takes a new pod."),
				"auditing": listOf("Auditing names the filters that deny nothing.", text("")),
				"failing":  flag("Failing stands for drift or a refusal, from an agent too old to say which."),
				"failure":  text("Failure says why the node's daemon cannot set the pod up."),
				"problem":  text("Problem says, for a node daemon's own pod, why it can set up no pod."),
			}),
			"denied": anyObject("Denied is what the pod's filters have denied or would have, as `podplumb denied -o json` prints it."),
			"details": object("Details are the items and counters of `netsetup status`.", properties{
				"time":   timestamp("Time is when they were taken."),
				"report": anyObject("Report is as `netsetup status -o json` prints it."),
			}),
		},
		column{Name: "First profile", Type: "string", JSONPath: ".agent.profiles[0].name"},
		column{Name: "Generation", Type: "integer", JSONPath: ".agent.profiles[0].generation"},
		column{Name: "Replica", Type: "string", JSONPath: ".replica"},
	)
}

func namespaceReports() *apiextensionsv1.CustomResourceDefinition {
	clusterProfile := object("", properties{
		"uid": text("UID is the profile's."), "generation": number("Generation is the current one."),
		"missing": flag("Missing says that there is no such profile."), "invalid": flag("Invalid says that it does not parse."),
		"outline": anyObject("Outline is what it asks of a pod that has no container of podplumb's. It holds no rule."),
		"selects": anyObject("Selects is its podSelector, if its appliesTo selects this namespace."),
	})
	return reportDefinition("NamespaceReport",
		"A NamespaceReport is the sign of life of the podplumb install of the same name, for those who can read only this namespace. Only podplumb's server writes it.",
		properties{
			"expires":         timestamp("Expires is when the rest stops being true, unless a replica has renewed it."),
			"replicas":        listOf("Replicas are the server processes that are alive.", text("")),
			"clusterProfiles": mapOf("ClusterProfiles are those that the namespace or its pods use, by name.", clusterProfile),
			"delivery":        text("Delivery is how the install's new pods get their settings, containers or node."),
			"nodeFaults":      mapOf("NodeFaults says what is wrong with the daemon on the nodes of the namespace's pods, by node.", text("")),
		},
		column{Name: "Expires", Type: "string", JSONPath: ".expires"},
	)
}

// reportDefinition has no status subresource, since no one else writes any part of the object, and a report then
// takes one request.
func reportDefinition(kind, description string, fields properties, columns ...column) *apiextensionsv1.CustomResourceDefinition {
	singular := strings.ToLower(kind)
	fields["apiVersion"] = text("")
	fields["kind"] = text("")
	fields["metadata"] = object("", nil)
	return &apiextensionsv1.CustomResourceDefinition{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
		ObjectMeta: crdMeta(singular),
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "podplumb.io",
			Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, ListKind: kind + "List", Singular: singular, Plural: singular + "s"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema:                   &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: new(object(description, fields))},
				AdditionalPrinterColumns: append(columns, column{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"}),
			}},
		},
	}
}
