//go:build linux

package routing

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"
)

// TunDevice is the node through which tun links are made and opened.
const TunDevice = "/dev/net/tun"

// createTun makes a tun link that outlives this process. netlink.LinkAdd would
// also tie the link to group 0, and then an owner in another group could not open it.
func createTun(l Link) error {
	// A child that is forked meanwhile would keep the link busy until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := openTun()
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq(l.Name)
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI | unix.IFF_TUN_EXCL)
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return err
	}
	if l.Owner != nil {
		if err := unix.IoctlSetInt(fd, unix.TUNSETOWNER, int(*l.Owner)); err != nil {
			return errors.Wrapf(err, "give it to user %d", *l.Owner)
		}
	}
	return unix.IoctlSetInt(fd, unix.TUNSETPERSIST, 1)
}

func openTun() (int, error) {
	if err := ensureTunDevice(); err != nil {
		return 0, errors.Errorf("%s does not exist and cannot be made (%v): this needs the MKNOD capability and a writable %s, or a device plugin that provides the device",
			TunDevice, err, filepath.Dir(TunDevice))
	}
	fd, err := unix.Open(TunDevice, unix.O_RDWR|unix.O_CLOEXEC, 0)
	switch {
	case errors.Is(err, unix.EPERM), errors.Is(err, unix.EACCES):
		return 0, errors.Errorf("the container runtime denies %s (%v): run a device plugin that offers it, and name its resource in the link's \"resource\" field", TunDevice, err)
	case errors.Is(err, unix.ENODEV), errors.Is(err, unix.ENXIO):
		return 0, errors.New("this kernel has no tun driver: load the module tun on the node")
	}
	return fd, errors.Wrapf(err, "open %s", TunDevice)
}

// ensureTunDevice makes the device node where there is none. In a pod its
// directory is a volume that the app shares.
func ensureTunDevice() error {
	if _, err := os.Lstat(TunDevice); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(TunDevice), 0o755); err != nil {
		return err
	}
	// Anybody may open the node, as on most distributions: the kernel checks the link's owner.
	// The umask must not narrow that, and a chmod afterwards would follow a link put there by the app.
	defer unix.Umask(unix.Umask(0))
	return unix.Mknod(TunDevice, unix.S_IFCHR|0o666, int(unix.Mkdev(10, 200)))
}
