package inject_test

import (
	"errors"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/webhook/internal/inject"
)

func requiring() *cluster {
	c := newCluster()
	c.Required = []string{"lock"}
	c.specs["cluster/lock"] = "{reconcile: true, sysctls: [{name: net.ipv4.tcp_syncookies, value: 1}], filter: {egress: {default: drop}}}"
	c.Server = &payload.Server{Host: "podplumb.test", CAID: "one"}
	c.Mirrors = []string{"mirror.test", "other.test/copy"}
	c.Trusted = []inject.Trusted{{Name: "mesh-init", Image: "registry.test/mesh"}}
	return c
}

const (
	agentPath = "/spec/initContainers/0"
	meshInit  = "{name: mesh-init, image: 'registry.test/mesh:1', securityContext: {capabilities: {add: [NET_ADMIN, NET_RAW]}}}"
	dropsRaw  = "securityContext: {capabilities: {drop: [NET_RAW]}}"
)

func TestARequiredProfileWinsAndTenantsMayOnlyTighten(t *testing.T) {
	c := requiring()
	c.specs["optional"] = "sysctls: [{name: net.ipv4.tcp_fin_timeout, value: 9, optional: true}]"
	got := c.admit(t, pod(`egress-deny: 10.0.0.1, profile: cluster/lock, sysctls: "net.ipv4.tcp_syncookies=0\nnet.ipv4.tcp_fin_timeout=9"`,
		"securityContext: {sysctls: [{name: net.ipv4.tcp_syncookies, value: '0'}]}"))
	same(t, got.Spec.SecurityContext.Sysctls, `[{name: net.ipv4.tcp_syncookies, value: "1"}, {name: net.ipv4.tcp_fin_timeout, value: "9"}]`)
	if sources := got.payload(0).Sources; len(sources) != 2 || !sources[0].Required || len(got.Warnings) != 2 {
		t.Errorf("got %+v and %q, want the required profile once, and a warning for each overruled value", sources, got.Warnings)
	}
	if err := c.Verify(got.json, c.Namespace); err != nil {
		t.Error(err)
	}
	for annotations, want := range map[string]string{
		"net-admin: app":     "only filters and safe sysctls",
		"reconcile: 'false'": "only filters and safe sysctls",
		"profile: optional":  "takes a privileged container",
	} {
		_, err := c.decide(pod(annotations, ""))
		wantError(t, err, want)
	}
}

func TestATenantCannotChooseOurImage(t *testing.T) {
	c := requiring()
	document := c.admit(t, pod("", "")).json
	for planted, want := range map[string]string{
		"mirror.test/tools/podplumb:v2":               "kept",
		"mirror.test/registry.test/tools/podplumb:v2": "kept",
		"other.test/copy:v2":                          "kept",
		"registry.test/tools/podplumb:v1":             "reset",
		"other.test/copy:v1":                          "reset",
		"mirror.test/tenant/podplumb:v2":              "refused",
		"registry.test/tools/podplumb-fork:v2":        "refused",
	} {
		changed := edit(document, "add", agentPath+"/image", "'"+planted+"'")
		if want == "refused" {
			_, err := c.decide(changed)
			wantError(t, err, "--image-mirror")
			wantError(t, c.Verify(changed, c.Namespace), "--image-mirror")
		} else if got := c.admit(t, changed).Spec.InitContainers[0].Image; got != map[string]string{"kept": planted, "reset": image}[want] {
			t.Errorf("%s became %s, want it %s", planted, got, want)
		}
	}
}

func TestATenantCannotStarveTheAgent(t *testing.T) {
	c := requiring()
	first := c.admit(t, pod("", "containers: [{name: app, resources: {limits: {memory: 1Gi}}}]"))
	for limits, want := range map[string]string{"{memory: 1Mi}": "{memory: 256Mi}", "{cpu: 1m}": "{memory: 256Mi}", "{memory: 2Gi}": "{memory: 2Gi}"} {
		changed := edit(first.json, "add", agentPath+"/resources/limits", limits)
		same(t, c.admit(t, changed).Spec.InitContainers[0].Resources.Limits, want)
		if err := c.VerifyUpdate(changed, first.json); limits != want {
			wantError(t, err, "cannot be lowered")
		} else if err != nil {
			t.Error(err)
		}
	}
}

func TestARequiredProfileGivesNetAdminOnlyToATrustedContainer(t *testing.T) {
	c := requiring()
	c.specs["cluster/lock"] = "netAdmin: [mesh-init]"
	_, err := c.decide(pod("", "containers: [{name: mesh-init, image: other}]"))
	wantError(t, err, "with which it could undo that profile")
	if err := c.Verify(c.admit(t, pod("", "containers: [{name: mesh-init, image: registry.test/mesh}]")).json, c.Namespace); err != nil {
		t.Error(err)
	}
}

// Each change is made after our last pass, as a later webhook would.
func TestTheFinalPodIsHeldToWhatWeInject(t *testing.T) {
	c := requiring()
	document := c.admit(t, pod("", "initContainers: [{name: own}]")).json
	for _, change := range [][4]string{
		{"add", "/spec/initContainers/0", meshInit, ""},
		{"add", "/spec/containers/-", meshInit, ""},
		{"add", "/spec/containers/-", "{name: late, " + dropsRaw + "}", ""},
		{"add", agentPath + "/imagePullPolicy", "Always", ""},
		{"add", agentPath + "/newDefault", "true", ""},
		{"add", agentPath + "/image", "'registry.test/tools/podplumb:v3'", ""},
		{"add", "/spec/dnsConfig", "{searches: [example.com], options: [{name: ndots, value: '2'}]}", ""},

		{"remove", agentPath, "null", "differs at spec.initContainers.0"},
		{"remove", agentPath + "/lifecycle", "null", "differs at spec.initContainers.0"},
		{"add", agentPath + "/env/-", "{name: PODPLUMB_SPEC, value: '{}'}", "differs at spec.initContainers.0"},
		{"add", "/spec/initContainers/0", "{name: early, " + dropsRaw + "}", "differs at spec.initContainers"},
		{"add", "/spec/initContainers/-", "{name: podplumb-sysctl, image: '" + image + "', securityContext: {privileged: true}}", "differs at spec.initContainers.2"},
		{"add", "/spec/volumes/0/emptyDir/medium", "''", "differs at spec.volumes.0"},
		{"remove", "/spec/securityContext", "null", "differs at spec.securityContext"},
		{"add", "/spec/containers/-", "{name: mesh-init, image: registry.test/mesh, securityContext: {privileged: true}}", "baseline"},
		{"add", "/spec/containers/-", "{name: mesh-init, image: registry.test/mesh, securityContext: {capabilities: {add: [SYS_ADMIN]}}}", "baseline"},
		{"add", "/spec/containers/-", "{name: late}", "container late must drop NET_RAW"},
		{"add", "/spec/containers/-", "{name: mesh-init, image: other, securityContext: {capabilities: {add: [NET_ADMIN]}}}", "baseline"},
		{"add", "/spec/containers/-", "{name: mesh-init, image: registry.test/mesh, volumeMounts: [{name: podplumb-state}]}", "only for podplumb's containers"},
		{"add", "/spec/containers/0/volumeMounts", "[{name: podplumb-token}]", "only for podplumb's containers"},
		{"add", "/spec/volumes/-", "{name: x, projected: {sources: [{serviceAccountToken: {audience: podplumb.io/podplumb.test}}]}}", "podplumb's audience"},
		{"add", "/spec/dnsPolicy", "Default", "$nameservers"},
		{"add", "/spec/dnsConfig", `{options: [{name: ndots, value: "1\nnameserver 192.0.2.9"}]}`, "$nameservers"},
	} {
		err := c.Verify(edit(document, change[0], change[1], change[2]), c.Namespace)
		if change[3] != "" {
			wantError(t, err, change[3])
		} else if err != nil {
			t.Errorf("%q: %v", change, err)
		}
	}
}

func TestReplicasThatDisagreeForAMomentRefuseNoPodForGood(t *testing.T) {
	c := requiring()
	document := c.admit(t, pod("", "")).json
	c.Server.CAID = "two"
	if err := c.Verify(document, c.Namespace); err != nil {
		t.Errorf("in a rollover: %v", err)
	}
	for what, change := range map[string]func(*cluster){
		"an edit of the profile": func(c *cluster) { c.generation++ },
		"another profile":        func(c *cluster) { c.Required, c.specs["cluster/next"] = []string{"next"}, "reconcile: true" },
		"another firewall mode":  func(c *cluster) { c.FirewallMode = "nftables" },
		"a pull secret":          func(c *cluster) { c.PullSecrets = []string{"registry"} },
		"another repository":     func(c *cluster) { c.Image = "moved.test/podplumb:v3" },
	} {
		other := requiring()
		change(other)
		if err := other.Verify(document, other.Namespace); !errors.As(err, new(inject.Mismatch)) {
			t.Errorf("after %s: got %v, want a mismatch", what, err)
		}
	}
}

func TestAnEphemeralContainerWaitsForTheRulesAndDropsNetRaw(t *testing.T) {
	c := requiring()
	starting := c.admit(t, pod("", "")).json
	running := edit(starting, "add", "/status", "{initContainerStatuses: [{name: podplumb-agent, started: true}]}")
	debugged := edit(running, "add", "/spec/ephemeralContainers", "[{name: debug, targetContainerName: app}]")
	wantError(t, c.VerifyUpdate(debugged, running), "must drop NET_RAW")

	result := must(inject.DecideEphemeral(must(inject.ReadPod(debugged)), must(inject.ReadPod(running))))
	debugged = must(must(jsonpatch.DecodePatch(result.Patch)).Apply(debugged))
	if err := c.VerifyUpdate(debugged, running); err != nil {
		t.Error(err)
	}
	wantError(t, c.VerifyUpdate(debugged, starting), "before podplumb-agent has put the required profile in force")
}
