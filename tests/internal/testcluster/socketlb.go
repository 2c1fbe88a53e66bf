//go:build cluster

package testcluster

import (
	"encoding/binary"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"testing"
	"unsafe" //nolint:depguard // bpf(2) takes pointers, and x/sys has no function for it

	"golang.org/x/sys/unix"
)

// BalanceOnSockets imitates Cilium's socket load balancing on a node of a Private cluster, until stop is called or the
// test ends: connect(2) to one of the IPv4 frontends goes to its backend, before netfilter sees a packet.
func (n *Node) BalanceOnSockets(t testing.TB, backends map[netip.AddrPort]netip.AddrPort) (stop func()) {
	t.Helper()
	cgroup, err := os.Open(n.Path(t, "/sys/fs/cgroup/unified"))
	if os.IsNotExist(err) {
		cgroup, err = os.Open(n.Path(t, "/sys/fs/cgroup"))
	}
	check(t, err)
	defer cgroup.Close()

	code := translator(backends)
	license := []byte("\x00")
	var pinned runtime.Pinner
	defer pinned.Unpin()
	pinned.Pin(&code[0])
	pinned.Pin(&license[0])
	program := bpf(t, unix.BPF_PROG_LOAD, struct {
		Type, Length  uint32
		Code, License uint64
		_             [44]byte
		AttachType    uint32
	}{
		Type: unix.BPF_PROG_TYPE_CGROUP_SOCK_ADDR, Length: uint32(len(code)), AttachType: unix.BPF_CGROUP_INET4_CONNECT,
		Code: uint64(uintptr(unsafe.Pointer(&code[0]))), License: uint64(uintptr(unsafe.Pointer(&license[0]))),
	})
	defer program.Close()
	link := bpf(t, unix.BPF_LINK_CREATE, [3]uint32{uint32(program.Fd()), uint32(cgroup.Fd()), unix.BPF_CGROUP_INET4_CONNECT})
	stop = func() { link.Close() }
	t.Cleanup(stop)
	return stop
}

func bpf(t testing.TB, command uintptr, attributes any) *os.File {
	t.Helper()
	data, err := binary.Append(nil, binary.NativeEndian, attributes)
	check(t, err)
	fd, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)))
	if errno != 0 {
		t.Fatalf("bpf(%d): %v", command, errno)
	}
	return os.NewFile(fd, "bpf")
}

// instruction has its source register in the high half of registers.
type instruction struct {
	opcode, registers uint8
	offset            int16
	value             uint32
}

// translator gives a program that gets a struct bpf_sock_addr in r1.
func translator(backends map[netip.AddrPort]netip.AddrPort) []instruction {
	const (
		load, store, set = unix.BPF_LDX | unix.BPF_MEM | unix.BPF_W, unix.BPF_STX | unix.BPF_MEM | unix.BPF_W, unix.BPF_ALU | unix.BPF_MOV
		skipUnlessEqual  = unix.BPF_JMP32 | unix.BPF_JNE
		userIP, userPort = 4, 24
	)
	ip := func(at netip.AddrPort) uint32 { return binary.NativeEndian.Uint32(at.Addr().AsSlice()) }
	port := func(at netip.AddrPort) uint32 {
		return uint32(binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, at.Port())))
	}
	code := []instruction{{load, 0x12, userIP, 0}, {load, 0x13, userPort, 0}}
	for frontend, backend := range backends {
		code = slices.Concat(code, []instruction{
			{skipUnlessEqual, 2, 5, ip(frontend)}, {skipUnlessEqual, 3, 4, port(frontend)},
			{set, 4, 0, ip(backend)}, {store, 0x41, userIP, 0}, {set, 4, 0, port(backend)}, {store, 0x41, userPort, 0},
		})
	}
	return append(code, instruction{set, 0, 0, 1}, instruction{unix.BPF_JMP | unix.BPF_EXIT, 0, 0, 0})
}
