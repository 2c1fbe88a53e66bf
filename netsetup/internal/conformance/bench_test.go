//go:build bench && kernel

package conformance

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/tests/kit/bench"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

// blocks gives CIDRs in the wan's range, in no order, and none next to another.
func blocks(count int) []string {
	cidrs := make([]string, count)
	for i, n := range rand.New(rand.NewPCG(1, 2)).Perm(1 << 16)[:count] {
		cidrs[i] = fmt.Sprintf("10.%d.%d.%d/28", 64+n>>11, byte(n>>3), byte(n<<5))
	}
	return cidrs
}

// inside and outside give an address of a CIDR, and one of the gap after it.
func inside(cidr string) netip.Addr { return netip.MustParsePrefix(cidr).Addr().Next() }

func outside(cidr string) netip.Addr {
	addr := inside(cidr).As4()
	addr[3] += 16
	return netip.AddrFrom4(addr)
}

func allowSpec(cidrs []string) string {
	return "  filter:\n    egress:\n      default: drop\n      rules:\n        - action: accept\n          to:\n            - " + strings.Join(cidrs, "\n            - ") + "\n"
}

func setScript(cidrs []string, rules string) string {
	return "table inet t {\nset s { type ipv4_addr; flags interval; elements = {\n" + strings.Join(cidrs, ",\n") +
		"\n}; }\nchain c { type filter hook output priority 0; policy drop; " + rules + "; }\n}\n"
}

func allowRows(cidrs []string) (rows string) {
	for _, cidr := range []string{cidrs[0], cidrs[len(cidrs)/2], cidrs[len(cidrs)-1]} {
		rows += fmt.Sprintf("pod udp %s:53 only=4 -> answered\npod udp %s:53 only=4 -> dropped\n", inside(cidr), outside(cidr))
	}
	return rows
}

// loader is a command that puts an allow-list in force.
type loader func(stateDir string) []string

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "input.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func buildNetsetup(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "netsetup")
	testnet.New(t).Host("builder").Run("env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-o", path, "../../../cmd/netsetup")
	return path
}

func applying(t *testing.T, netsetup string, mode profile.FirewallMode, cidrs []string) loader {
	file := writeFile(t, "apiVersion: podplumb.io/v1\nkind: NetProfile\nmetadata: {name: allow}\nspec:\n"+allowSpec(cidrs))
	return func(stateDir string) []string {
		return []string{netsetup, "apply", "-f", file, "--firewall-mode", string(mode), "--state-dir", stateDir}
	}
}

// applyingAs gives the list to netsetup in a JSON file, and as the webhook gives it to a pod.
func applyingAs(t *testing.T, netsetup string, cidrs []string) (fromJSON, inPod loader) {
	spec, err := json.Marshal(parse(t, allowSpec(cidrs)))
	encoded, err2 := payload.Encode(profile.Source{Kind: profile.NetProfile, Name: "allow", Spec: parse(t, allowSpec(cidrs))}, payload.Revision{})
	vars, err3 := payload.Payload{Sources: []payload.Encoded{encoded}}.Env()
	if err := cmp.Or(err, err2, err3); err != nil {
		t.Fatal(err)
	}
	file := writeFile(t, `{"apiVersion": "podplumb.io/v1", "kind": "NetProfile", "metadata": {"name": "allow"}, "spec": `+string(spec)+"}")
	env := []string{"env"}
	for _, v := range vars {
		env = append(env, v.Name+"="+v.Value)
	}
	apply := func(stateDir string) []string {
		return []string{netsetup, "apply", "--firewall-mode", "nftables", "--state-dir", stateDir}
	}
	return func(stateDir string) []string { return append(apply(stateDir), "-f", file) },
		func(stateDir string) []string { return slices.Concat(env, apply(stateDir)) }
}

// side checks the loader with packets, and then times it in a new namespace each time.
func (l loader) side(t *testing.T, name string, cidrs []string) bench.Side {
	r := newRig(t, profile.ModeNFTables)
	command := l(t.TempDir())
	r.pod.Run(command[0], command[1:]...)
	if r.expect(allowRows(cidrs)); t.Failed() {
		t.FailNow()
	}
	return bench.Side{Name: name, Measure: func() float64 {
		host, command := r.net.Host("fresh"), l(t.TempDir())
		return bench.Milliseconds(func() { host.Run(command[0], command[1:]...) })
	}}
}

func TestBenchApplyALongList(t *testing.T) {
	cidrs := blocks(10_000)
	set := writeFile(t, setScript(cidrs, "ip daddr @s accept"))
	lines := writeFile(t, "*filter\n:T - [0:0]\n-A OUTPUT -j T\n-A T -d "+strings.Join(cidrs, " -j RETURN\n-A T -d ")+" -j RETURN\n-A T -j DROP\nCOMMIT\n")
	fromJSON, inPod := applyingAs(t, buildNetsetup(t), cidrs)
	s := bench.Interleave(15,
		fromJSON.side(t, "", cidrs), inPod.side(t, "", cidrs),
		loader(func(string) []string { return []string{"nft", "-f", set} }).side(t, "`nft -f` of the set", cidrs),
		loader(func(string) []string { return []string{"iptables-nft-restore", "--noflush", lines} }).side(t, "`iptables-nft-restore` of one rule each", cidrs),
	)
	for i, what := range []string{"`netsetup apply` of 10,000 CIDRs on nftables, from a JSON file", "The same, as a pod gets them"} {
		bench.Row{What: what, Unit: "ms", Ours: s[i], Peer: s[2], Target: bench.Faster(2)}.Report(t)
		bench.Row{What: what, Unit: "ms", Ours: s[i], Peer: s[3], Target: bench.Faster(4)}.Report(t)
	}
}

func TestBenchGrowth(t *testing.T) {
	netsetup, few, many := buildNetsetup(t), blocks(5_000), blocks(50_000)
	for _, mode := range backends {
		t.Run(string(mode), func(t *testing.T) {
			large, small := applying(t, netsetup, mode, many), applying(t, netsetup, mode, few)
			what := "`netsetup apply` of 50,000 CIDRs on " + string(mode)
			s := bench.Interleave(3, large.side(t, "", many), small.side(t, "5,000", few))
			bench.Row{What: what + ", time", Unit: "ms", Ours: s[0], Peer: s[1], Target: bench.AtMost(12)}.Report(t)
			bench.Row{What: what + ", largest process", Unit: "MiB", Ours: bench.One("", large.peak(t)), Peer: bench.One("5,000", small.peak(t)), Target: bench.AtMost(12)}.Report(t)
		})
	}
}

// peak asks GNU time, since a child of this process would start from this one's figure.
func (l loader) peak(t *testing.T) float64 {
	kibibytes := testnet.New(t).Host("fresh").Run("time", append([]string{"--format", "%M", "--output", "/dev/stdout"}, l(t.TempDir())...)...)
	peak, err := strconv.ParseFloat(strings.TrimSpace(kibibytes), 64)
	if err != nil {
		t.Fatal(err)
	}
	return peak / 1024
}

// flood gives a side that sends small datagrams to addresses from all over the list.
func (r *rig) flood(name string, cidrs []string) bench.Side {
	var sockets []int
	r.pod.Do(func() {
		for _, cidr := range cidrs[:100] {
			fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
			r.check(err)
			r.t.Cleanup(func() { r.check(unix.Close(fd)) })
			r.check(unix.Connect(fd, &unix.SockaddrInet4{Addr: inside(cidr).As4(), Port: 81}))
			sockets = append(sockets, fd)
		}
	})
	return bench.Side{Name: name, Measure: func() float64 {
		const packets = 3000
		payload := make([]byte, 64)
		return packets / bench.Milliseconds(func() {
			for i := range packets {
				// The write carries the packet all the way to the wan's socket, and fails if a rule drops it.
				if _, err := unix.Write(sockets[i%len(sockets)], payload); err != nil {
					r.t.Fatal(err)
				}
			}
		})
	}}
}

func TestBenchPacketsThroughALongList(t *testing.T) {
	cidrs := blocks(10_000)
	sides := []bench.Side{newRig(t, profile.ModeNFTables).flood("no rules", cidrs)}
	for _, mode := range backends {
		r := newRig(t, mode)
		r.apply(compiled(t, podFacts(), parse(t, allowSpec(cidrs))))
		r.expect(allowRows(cidrs))
		sides = append(sides, r.flood("", cidrs))
	}
	byHand := func(name, rules string) bench.Side {
		r := newRig(t, profile.ModeNFTables)
		r.pod.Pipe(setScript(cidrs, rules), "nft", "-f", "-")
		r.expect(allowRows(cidrs))
		return r.flood(name, cidrs)
	}
	sides = append(sides, byHand("by hand, the set and replies", "ct direction reply accept; ip daddr @s accept"),
		byHand("by hand, also loopback, neighbour discovery, ICMP errors and a counter",
			`oifname "lo" accept; icmpv6 type {130-136, 143} accept; ct direction reply accept; ct state related accept; ip daddr @s counter accept`))
	s := bench.Interleave(101, sides...)
	for i, mode := range backends {
		bench.Row{What: "Packets through an allow-list of 10,000 CIDRs on " + string(mode), Unit: "k/s", Ours: s[i+1], Peer: s[0], Target: bench.AtLeast(0.6)}.Report(t)
	}
	for _, peer := range s[len(s)-2:] {
		bench.Row{What: "The same on nftables", Unit: "k/s", Ours: s[1], Peer: peer, Target: bench.AtLeast(0.98)}.Report(t)
	}
}
