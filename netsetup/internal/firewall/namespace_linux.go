package firewall

import (
	"os"
	"runtime"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// namespace is a network namespace, held open.
type namespace struct {
	fd    int // -1 once closed
	inode uint64
}

// pinNamespace takes the calling thread's namespace if file is nil.
func pinNamespace(file *os.File) (*namespace, error) {
	var (
		ns   namespace
		stat unix.Stat_t
		err  error
	)
	if file == nil {
		ns.fd, err = unix.Open(threadNamespace, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	} else {
		ns.fd, err = unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err == nil {
		err = unix.Fstat(ns.fd, &stat)
	}
	ns.inode = stat.Ino
	return &ns, errors.Wrap(err, "opening the network namespace")
}

// enter runs f on a thread that is inside. Only entering another namespace than
// the caller's takes SYS_ADMIN.
func (ns *namespace) enter(f func() error) error {
	if ns.fd < 0 {
		return errors.New("the firewall is closed")
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	here, err := pinNamespace(nil)
	if err != nil {
		return err
	}
	defer here.close()
	if here.inode == ns.inode {
		return f()
	}
	if err := unix.Setns(ns.fd, unix.CLONE_NEWNET); err != nil {
		return errors.Wrap(err, "entering the network namespace")
	}
	defer func() {
		if err := unix.Setns(here.fd, unix.CLONE_NEWNET); err != nil {
			panic(err) // the caller would go on in the wrong namespace
		}
	}()
	return f()
}

func (ns *namespace) close() error {
	fd := ns.fd
	ns.fd = -1
	return errors.WithStack(unix.Close(fd))
}
