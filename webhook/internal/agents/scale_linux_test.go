package agents

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podplumb/podplumb/internal/agentapi"
	"github.com/podplumb/podplumb/internal/payload"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
)

const (
	simulatedAgents = 5000
	// apiEnv has the benchmark's program run the replica, so that its memory is measured apart from the agents'.
	apiEnv = "PODPLUMB_BENCH_API"
)

// BenchmarkAnEditReaches5000Agents times an edit from the replica's cache until the last agent has decoded it and
// reported, with an event. Each agent bootstraps, and then all connect at once, as after the loss of another replica.
// The replica has the GOMEMLIMIT that an install gives it. The API server is a stand-in, and shares the agents' process.
//
//	go test ./webhook/internal/agents -run '^$' -bench 5000 -benchtime 5x
func BenchmarkAnEditReaches5000Agents(b *testing.B) {
	if url := os.Getenv(apiEnv); url != "" {
		serveEdits(b, url)
	}
	api, admitted := newAPIServer(b), revision("shared", "u", 1).Encoded
	for i := range simulatedAgents {
		api.addPod(fmt.Sprint("pod", i), admitted)
	}
	child := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^$", "-test.bench="+b.Name(), "-test.benchtime=1x")
	child.Env = append(os.Environ(), apiEnv+"="+api.URL, "GOMEMLIMIT=204MiB")
	edits, said := must(child.StdinPipe()), bufio.NewScanner(must(child.StdoutPipe()))
	if err := child.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = child.Wait() })
	var server endpoint
	if !said.Scan() || json.Unmarshal(said.Bytes(), &server) != nil {
		b.Fatalf("the replica said %q", said.Text())
	}

	agents, streams := make([]*client, simulatedAgents), make([]*stream, simulatedAgents)
	forEachAgent(b, 32, func(i int) error {
		agents[i] = newClient(fmt.Sprint("pod", i), server)
		if _, answer := agents[i].bootstrap(server); agents[i].certificate == nil {
			return fmt.Errorf("a bootstrap got a %d", answer.status)
		}
		return nil
	})
	began := time.Now()
	forEachAgent(b, simulatedAgents, func(i int) (err error) {
		streams[i], err = agents[i].follow(server, admitted)
		return err
	})
	connecting := time.Since(began)

	generation := int64(1)
	for _, cidrs := range []int{100, 10_000} {
		b.Run(fmt.Sprint(cidrs, "-CIDRs"), func(b *testing.B) {
			var slowest time.Duration
			for b.Loop() {
				generation++
				began := time.Now()
				fmt.Fprintln(edits, generation, cidrs)
				forEachAgent(b, simulatedAgents, func(i int) error { return streams[i].take(generation) })
				slowest = max(slowest, time.Since(began))
			}
			b.ReportMetric(slowest.Seconds(), "slowest-s")
			b.ReportMetric(connecting.Seconds(), "connect-s")
			b.ReportMetric(peakMiB(child.Process.Pid), "peak-MiB")
		})
	}
}

func forEachAgent(b *testing.B, atOnce int, f func(int) error) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range simulatedAgents {
		group.Go(func() error { return f(i) })
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
}

func (s *stream) take(generation int64) error {
	update, err := s.next()
	if err != nil || update.Profile.Generation != generation {
		return fmt.Errorf("awaiting generation %d: %+v, %w", generation, update, err)
	}
	s.report(agentapi.Report{
		Profiles: agentapi.ProfilesOf([]payload.Encoded{*update.Profile}),
		Events:   []agentapi.Event{{Reason: agentapi.ProfileApplied, Message: fmt.Sprint("generation ", generation)}},
	})
	return nil
}

// serveEdits runs a replica, and makes an edit for each line of its input.
func serveEdits(b *testing.B, apiURL string) {
	server := startReplica(b, apiURL, newCA(), false)
	_ = json.NewEncoder(os.Stdout).Encode(server.endpoint)
	for {
		var generation int64
		var cidrs uint32
		if _, err := fmt.Scanln(&generation, &cidrs); err != nil {
			os.Exit(0)
		}
		list := make([]string, cidrs)
		for i := range cidrs {
			n := rand.Uint32() // scattered, so that they do not compress away
			list[i] = fmt.Sprintf(`"%d.%d.%d.0/24"`, 1+n>>24%200, n>>16&255, n>>8&255)
		}
		spec := `{"filter":{"egress":{"default":"reject","rules":[{"action":"accept","to":[` + strings.Join(list, ",") + `]}]}}}`
		key := profiles.Key{Namespace: testNamespace, Name: "shared"}
		server.set(testNamespace, profiles.Parse(key, payload.Revision{UID: "u", Generation: generation}, []byte(spec)))
	}
}

func peakMiB(pid int) float64 {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))
	return must(strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)) / 1024
}
