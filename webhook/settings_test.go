package webhook_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/podplumb/podplumb/webhook"
)

func parseSettings(args ...string) (webhook.Settings, error) {
	var settings webhook.Settings
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	settings.AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		return settings, err
	}
	return settings, settings.Validate()
}

func TestEverySettingSurvivesTheTripThroughArguments(t *testing.T) {
	want := webhook.Settings{
		Image: "registry.test:5000/tools/podplumb:v1@sha256:" + strings.Repeat("0", 64), FirewallMode: "iptables-nft", Delivery: webhook.DeliverByNode,
		PullSecrets: []string{"one", "two"}, AllowNodeSysctls: []string{"vm.max_map_count"},
		ExtraNameservers: []string{"10.0.0.0/24", "fd00::a"}, ProbeSources: []string{"10.1.0.0/16"}, AllowNamespaces: []string{"team-*"},
		AllowPrivilegedNamespaces: []string{"none"}, TrustContainers: []string{"mesh-init=registry.test/mesh"},
		ImageMirrors: []string{"mirror.test:5000"}, AdmissionClients: []string{"10.0.0.0/28", "fd00::1", "tunnel"}, BootstrapChallenge: true,
		ClusterDomain: "corp.test",
	}
	for field, value := range reflect.ValueOf(want).Fields() {
		if value.IsZero() {
			t.Errorf("the test leaves %s out", field.Name)
		}
	}
	got, err := parseSettings(want.Args()...)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestABadSettingIsNamedWithItsFix(t *testing.T) {
	for arg, want := range map[string]string{
		"--image=":                                "--image is required",
		"--image=https://registry.test/podplumb":  "is not an image reference",
		"--image=podplumb:$(TAG)":                 "is not an image reference",
		"--firewall-mode=ipfw":                    "use auto, nftables",
		"--pull-secret=My_Secret":                 `--pull-secret: "My_Secret" is not a Secret's name`,
		"--allow-node-sysctls=vm..max_map_count":  "--allow-node-sysctls: \"vm..max_map_count\" is not a sysctl key",
		"--allow-node-sysctls=net.core.rmem_max":  "set a node-wide one on the node",
		"--extra-nameservers=10.0.0.0/33":         "--extra-nameservers: \"10.0.0.0/33\" is not a CIDR",
		"--extra-nameservers=$podIP":              "give an address or CIDR",
		"--allow-namespaces=team-[":               "is not a namespace or a pattern",
		"--allow-privileged-namespaces=":          "give * for all",
		"--admission-clients=10.0.0.0/33":         "is not an address, a CIDR or a namespace",
		"--trust-container=istio-init":            "is not NAME=IMAGE",
		"--trust-container=istio-init=":           "is not an image reference",
		"--image-mirror=https://mirror.test/path": "is not a registry or repository",
	} {
		if _, err := parseSettings("--image=podplumb:1", arg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", arg, err, want)
		}
	}
}
