package nfnetlink

import (
	"encoding/binary"
	"math"

	"github.com/mdlayher/netlink"
	"github.com/pkg/errors"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Events is a subscription to the changes of nf_tables in the namespace of the
// thread that made it.
type Events struct {
	conn *netlink.Conn
}

// Subscribe starts a subscription.
func Subscribe() (*Events, error) {
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, &netlink.Config{Groups: 1 << (unix.NFNLGRP_NFTABLES - 1)})
	if err != nil {
		return nil, explain(cause(err))
	}
	if err := conn.SetBPF(notFromQuietPort()); err != nil {
		_ = conn.Close()
		return nil, cause(err)
	}
	return &Events{conn}, nil
}

// notFromQuietPort drops in the kernel the events of DialQuietly's connection. An event has its cause's port ID in
// its header, in native order, and a filter reads numbers in network order.
func notFromQuietPort() []bpf.RawInstruction {
	const portIDOffset = 12
	quiet := binary.BigEndian.Uint32(binary.NativeEndian.AppendUint32(nil, quietPortID))
	program, _ := bpf.Assemble([]bpf.Instruction{ // which fails only for an instruction that cannot exist
		bpf.LoadAbsolute{Off: portIDOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: quiet, SkipTrue: 1},
		bpf.RetConstant{Val: math.MaxUint32},
		bpf.RetConstant{Val: 0},
	})
	return program
}

// Wait returns when something has changed since the last call, and an error
// after Close. It does not tell what, so lost events are as good as any.
func (e *Events) Wait() error {
	raw, err := e.conn.SyscallConn()
	if err != nil {
		return errors.WithStack(err)
	}
	return errors.WithStack(raw.Read(func(fd uintptr) (changed bool) {
		var discard [1]byte // the kernel drops the rest of a datagram
		for {
			_, err := unix.Read(int(fd), discard[:])
			if err != nil && !errors.Is(err, unix.ENOBUFS) && !errors.Is(err, unix.EINTR) {
				return changed
			}
			changed = true
		}
	}))
}

// Close ends the subscription, and any Wait.
func (e *Events) Close() error { return errors.WithStack(e.conn.Close()) }
