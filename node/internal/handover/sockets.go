//go:build linux

package handover

import (
	"os"
	"sync"
	"time"

	"github.com/podplumb/podplumb/netsetup"
)

// claimTimeout is longer than a daemon takes to reach all of its pods, and than resolvers wait.
const claimTimeout = 30 * time.Second

// Sockets holds the sockets in which the pods' DNS packets wait, by sandbox. It is safe for concurrent use.
type Sockets struct {
	mu        sync.Mutex
	bySandbox map[string]*os.File
	// unclaimed has those of the last daemon that no pod has asked for yet.
	unclaimed map[string]bool
}

func newSockets(inherited map[string]*os.File) *Sockets {
	s := &Sockets{bySandbox: inherited, unclaimed: map[string]bool{}}
	for id := range inherited {
		s.unclaimed[id] = true
	}
	// A socket that nobody reads holds every answer back, and keeps its namespace alive.
	time.AfterFunc(claimTimeout, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for id := range s.unclaimed {
			s.replace(id, nil)
		}
	})
	return s
}

// replace needs the lock.
func (s *Sockets) replace(id string, socket *os.File) {
	_ = s.bySandbox[id].Close() // a nil file only returns an error
	delete(s.bySandbox, id)
	delete(s.unclaimed, id)
	if socket != nil {
		s.bySandbox[id] = socket
	}
}

// Of gives the place of one sandbox's socket.
func (s *Sockets) Of(sandboxID string) netsetup.SocketStore { return slot{s, sandboxID} }

type slot struct {
	all *Sockets
	id  string
}

func (s slot) Load() *os.File {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	delete(s.all.unclaimed, s.id)
	return s.all.bySandbox[s.id]
}

func (s slot) Store(socket *os.File) {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	s.all.replace(s.id, socket)
}
