package main

import (
	"slices"
	"strings"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/podplumb/podplumb/installer"
	"github.com/podplumb/podplumb/internal/cli"
)

// subjectFlags say where to find a running pod, or a workload's.
type subjectFlags struct {
	cluster   clusterFlags
	namespace string
}

func (f *subjectFlags) register(cmd *cobra.Command) {
	f.cluster.register(cmd.Flags())
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", "the pod's `namespace` (default that of the kubeconfig context)")
}

// find reads POD or KIND/NAME, with NAMESPACE/ in front or without.
func (f *subjectFlags) find(argument string) (config *rest.Config, subject installer.Subject, err error) {
	words := strings.Split(argument, "/")
	if len(words) > 3 || slices.Contains(words, "") {
		return nil, subject, cli.Usage(errors.Errorf("%q names no pod or workload: write POD, NAMESPACE/POD or KIND/NAME, such as deploy/web", argument))
	}
	subject = installer.Subject{Namespace: f.namespace, Name: words[len(words)-1]}
	if len(words) == 3 || len(words) == 2 && words[0] != "pod" && !installer.IsWorkloadKind(words[0]) {
		subject.Namespace = words[0]
		words = words[1:]
	}
	if len(words) == 2 && words[0] != "pod" {
		subject.Kind = words[0]
	}
	if config, err = f.cluster.restConfig(); err != nil || subject.Namespace != "" {
		return config, subject, err
	}
	subject.Namespace, _, err = f.cluster.loader().Namespace()
	return config, subject, errors.Wrap(err, "reading the kubeconfig")
}
