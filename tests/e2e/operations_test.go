//go:build cluster

package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

func manualPage(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(testcluster.Root(), "docs", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func manualCommands(page string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// inventory lists every object but those that Kubernetes alone has written. Some of them, such as the node's Lease, come late.
func inventory(t *testing.T, c *testcluster.Cluster) (objects []string) {
	const columns = `jsonpath={range .items[*]}{.kind}/{.metadata.name} {.metadata.managedFields[*].manager}{"\n"}{end}`
	var all testcluster.Result
	testcluster.Eventually(t, "discovery to agree with the CRDs", func() error {
		kinds := c.Kubectl(t, "api-resources", "--verbs=list,delete", "-o", "name")
		listed := slices.DeleteFunc(strings.Fields(kinds.Stdout), func(kind string) bool { return strings.HasPrefix(kind, "events") })
		all = c.Kubectl(t, "get", strings.Join(listed, ","), "--all-namespaces", "-o", columns)
		return cmp.Or(kinds.Err(), all.Err())
	})
	for line := range strings.Lines(all.OK()) {
		words := strings.Fields(line)
		if slices.ContainsFunc(words[1:], func(writer string) bool { return writer != "kubelet" && !strings.HasPrefix(writer, "kube-") }) {
			objects = append(objects, words[0])
		}
	}
	return objects
}

// It has a cluster of its own, since it uses the default names and removes the CRDs.
func TestTheManualsCommandsRunAndLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	c := testcluster.Private(t)
	image := c.Image(t)
	before := inventory(t, c)

	r := newReader(t, c)
	followTheREADME(t, r)
	r.follow(t, "guides/install.md")
	t.Run("guides", func(t *testing.T) {
		for _, guide := range []string{"tune", "lock-egress", "mandatory", "troubleshoot"} {
			t.Run(guide, func(t *testing.T) {
				t.Parallel()
				r.follow(t, "guides/"+guide+".md")
			})
		}
	})
	operations := manualCommands(manualPage(t, "operations.md"))
	healthy := slices.IndexFunc(operations, func(block string) bool { return strings.Contains(block, "podplumb doctor") })
	for _, block := range slices.Insert(operations, healthy, manualCommands(manualPage(t, "certificates.md"))...) {
		if strings.Contains(block, "--purge") {
			c.Kubectl(t, "get", "clusternetprofile", "kept").OK()
		}
		cmd := c.Command(t, "bash", "-euo", "pipefail", "-c", block)
		cmd.Env = append(cmd.Env, "IMAGE="+image)
		output := testcluster.Run(t, cmd).OK()
		if strings.Contains(block, "podplumb doctor") {
			if strings.Contains(output, "\nwarning") {
				t.Errorf("a healthy install has a warning:\n%s", output)
			}
			if installed := inventory(t, c); !slices.Contains(installed, "Secret/podplumb-ca") || !slices.Contains(installed, "ServiceAccount/podplumb-webhook") {
				t.Errorf("the inventory does not see the install: %v", installed)
			}
			c.Apply(t, `{"apiVersion": "podplumb.io/v1", "kind": "ClusterNetProfile", "metadata": {"name": "kept"}, "spec": {"forwarding": true}}`).OK()
		}
	}

	testcluster.Eventually(t, "nothing to be left", func() error {
		if left := slices.DeleteFunc(inventory(t, c), func(object string) bool { return slices.Contains(before, object) }); len(left) > 0 {
			return errors.Errorf("these are: %v", left)
		}
		return nil
	})
}

func TestTheManualsMetricsExist(t *testing.T) {
	t.Parallel()
	in := installed{cluster.Default(t), t}
	ns := in.Namespace(t)
	agent := ns.Start(testcluster.AppPod("drifting", "podplumb.io/egress-deny", "203.0.113.9", "podplumb.io/reconcile", "true", "podplumb.io/firewall-mode", "nftables"))
	agent.Network().Run(t, "nft", "flush ruleset").OK()

	page := manualPage(t, "operations.md")
	table := page[strings.Index(page, "| `podplumb_…`"):strings.Index(page, "The chart has [alert")]
	chart := manualPage(t, "../deployments/helm/podplumb/files/alerts.yaml") + manualPage(t, "../deployments/helm/podplumb/files/dashboard.json")
	wanted := regexp.MustCompile(`podplumb_\w+`).FindAllString(page+chart, -1)
	for _, match := range regexp.MustCompile("`((?:admission|certificate|agents?|namespaces)_\\w+)").FindAllStringSubmatch(table, -1) {
		wanted = append(wanted, "podplumb_"+match[1])
	}
	testcluster.Eventually(t, "each metric to be served", func() error {
		var served string
		for _, pod := range in.Replicas(t) {
			text, _ := cluster.Client.CoreV1().Pods(pod.Namespace).ProxyGet("http", pod.Name, "8080", "metrics", nil).DoRaw(t.Context())
			served += string(text)
		}
		for _, name := range wanted {
			if !strings.Contains(served, "# TYPE "+name+" ") {
				return errors.Errorf("%s is not", name)
			}
		}
		return nil
	})
}
