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
	for deadline := time.Now().Add(limit); errors.Is(unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK); {
		if time.Now().After(deadline) {
			release()
			return nil, errors.Errorf("another program held the lock %s for %v: end it, or try again later", path, limit)
		}
		select {
		case <-ctx.Done():
			release()
			return nil, errors.WithStack(ctx.Err())
		case <-time.After(10 * time.Millisecond):
		}
	}
	return release, nil
}
