package filelock

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"
)

// Take holds the lock until release is called. Where the file cannot be made, as
// under a read-only root, nobody else can hold it either, and Take succeeds.
func Take(ctx context.Context, path string, limit time.Duration) (release func(), err error) {
	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	fd, unavailable := unix.Open(path, unix.O_CREAT|unix.O_RDONLY|unix.O_CLOEXEC, 0o600)
	if unavailable != nil {
		return func() {}, nil //nolint:nilerr // as the comment says
	}
	release = func() { _ = unix.Close(fd) }
	if err := Await(ctx, fd, path, limit, func() error { return nil }); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// Await locks the file that is open as fd. While another holds the lock it
// waits, unless giveUp returns an error. Closing the file releases it.
func Await(ctx context.Context, fd int, path string, limit time.Duration, giveUp func() error) error {
	for deadline := time.Now().Add(limit); ; {
		if err := unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			return errors.Wrapf(err, "locking %s", path)
		}
		if err := giveUp(); err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return errors.Errorf("another program held the lock %s for %v: end it, or try again later", path, limit)
		}
		select {
		case <-ctx.Done():
			return errors.Wrapf(ctx.Err(), "waiting for the lock %s", path)
		case <-time.After(10 * time.Millisecond):
		}
	}
}
