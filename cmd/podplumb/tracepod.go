package main

import (
	"fmt"
	"strings"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/cache"

	"github.com/podplumb/podplumb/installer"
	"github.com/podplumb/podplumb/netsetup"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// podRulesFlags say where to find a running pod.
type podRulesFlags struct {
	cluster   clusterFlags
	namespace string
}

func (f *podRulesFlags) register(cmd *cobra.Command) {
	f.cluster.register(cmd.Flags())
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", "the pod's `namespace` (default that of the kubeconfig context)")
}

// read gives the sources in force in a pod, and adds what the pod knows to the variables.
func (f *podRulesFlags) read(cmd *cobra.Command, argument string, variables *variablesFlag, packet *netsetup.Packet) ([]profile.Source, error) {
	config, err := f.cluster.restConfig()
	if err != nil {
		return nil, err
	}
	namespace, name, named := strings.Cut(strings.TrimPrefix(argument, "pod/"), "/")
	if !named {
		name = namespace
		namespace = f.namespace
	}
	if namespace == "" {
		if namespace, _, err = f.cluster.loader().Namespace(); err != nil {
			return nil, errors.Wrap(err, "reading the kubeconfig")
		}
	}
	rules, err := installer.ReadPodRules(cmd.Context(), config, namespace, name)
	if err != nil {
		return nil, err
	}
	if len(rules.Sources) == 0 {
		return nil, errors.Errorf("the pod %s/%s has no rules of podplumb's", namespace, name)
	}
	report := rules.Report
	for variable, values := range report.Variables {
		if variable == string(profile.Uplink) {
			values = values[:min(len(values), 1)]
		}
		for _, value := range values {
			if err := variables.add(strings.TrimPrefix(variable, "$"), []byte(value)); err != nil {
				return nil, errors.Wrap(err, "reading the pod's report")
			}
		}
	}
	variables.ProbePorts = append(variables.ProbePorts, rules.ProbePorts...)
	variables.ClusterDomain = report.ClusterDomain
	variables.Services = report.Services
	variables.Learned = report.Hosts.Learned
	for _, service := range report.Services { // which the rules may name with its namespace or without
		if packet.Service != "" && cache.NewObjectName(service.Name.In(namespace)) == cache.NewObjectName(packet.Service.In(namespace)) {
			packet.Service = service.Name
		}
	}
	if report.Omitted > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "The pod's report leaves out %d entries, so a rule with hosts or services may match more than this shows.\n", report.Omitted)
	}
	return rules.Sources, nil
}
