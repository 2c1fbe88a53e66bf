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

// addReported takes the variables that a running pod has.
func (v *variablesFlag) addReported(rules *installer.PodRules) error {
	for variable, values := range rules.Report.Variables {
		if variable == string(profile.Uplink) {
			values = values[:min(len(values), 1)]
		}
		for _, value := range values {
			if err := v.add(strings.TrimPrefix(variable, "$"), []byte(value)); err != nil {
				return errors.Wrap(err, "reading the pod's report")
			}
		}
	}
	v.ProbePorts = append(v.ProbePorts, rules.ProbePorts...)
	v.ClusterDomain = rules.Report.ClusterDomain
	return nil
}

// readPod gives the sources in force in a pod, and adds what the pod knows to the variables.
func readPod(cmd *cobra.Command, where *subjectFlags, argument string, variables *variablesFlag, packet *netsetup.Packet) ([]profile.Source, error) {
	config, pod, err := where.find(argument)
	if err != nil {
		return nil, err
	}
	if pod.Kind != "" {
		return nil, errors.Errorf("each pod of %s has addresses of its own: name one of them", pod)
	}
	namespace := pod.Namespace
	rules, err := installer.ReadPodRules(cmd.Context(), config, namespace, pod.Name)
	if err != nil {
		return nil, err
	}
	if len(rules.Sources) == 0 {
		return nil, errors.Errorf("the pod %s/%s has no rules of podplumb's", namespace, pod.Name)
	}
	if err := variables.addReported(rules); err != nil {
		return nil, err
	}
	report := rules.Report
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
