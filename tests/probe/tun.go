package main

import (
	"github.com/pkg/errors"
	"golang.org/x/sys/unix"
)

// attach opens a tun link as a VPN program does.
func attach(name string) error {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR, 0)
	if err != nil {
		return errors.Wrap(err, "opening /dev/net/tun")
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq(name)
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	return errors.Wrapf(unix.IoctlIfreq(fd, unix.TUNSETIFF, request), "attaching to %s", name)
}
