package webhook_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/podplumb/podplumb/webhook"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// blocks returns the fenced blocks of a page in a language.
func blocks(page, language string) (found []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(must(os.ReadFile("../docs/"+page)), -1) {
		found = append(found, string(match[1]))
	}
	return found
}

var settings = webhook.Settings{Image: "podplumb:1"}

func TestTheAnnotationPagesExamplesDoWhatItSays(t *testing.T) {
	examples := blocks("annotations.md", "yaml")
	got, err := settings.Inject(must(yaml.YAMLToJSON([]byte(examples[0]))), "", nil)
	if patch := string(got.Patch); err != nil || len(got.Warnings) > 0 || !strings.Contains(patch, "podplumb-setup") {
		t.Errorf("got %s, %q, %v", patch, got.Warnings, err)
	}
	bad := `{"metadata":{"annotations":` + string(must(yaml.YAMLToJSON([]byte(examples[1])))) + "}}"
	if _, err := settings.Inject([]byte(bad), "", nil); err == nil || err.Error()+"\n" != blocks("annotations.md", "text")[0] {
		t.Errorf("got %v, want the page's message", err)
	}
}

func TestTheSecurityPagesCommandLimitsTheNamespaces(t *testing.T) {
	command := strings.NewReplacer("podplumb install", "", "REF", "podplumb:1", "'", "").Replace(blocks("security.md", "sh")[0])
	limited := must(parseSettings(strings.Fields(command)...))
	forwarding := []byte(`{"metadata":{"annotations":{"podplumb.io/forwarding":"true"}},"spec":{"containers":[{"name":"app"}]}}`)
	for namespace, want := range map[string]string{"vpn": "<nil>", "team-a": "--allow-privileged-namespaces", "other": "--allow-namespaces"} {
		if _, err := limited.Inject(forwarding, namespace, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", namespace, err, want)
		}
	}
}
