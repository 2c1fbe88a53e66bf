package netsetup

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/podplumb/podplumb/internal/payload"
	"github.com/podplumb/podplumb/netsetup/internal/agent"
	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/follow"
)

// controlMark is on the agent's sockets. Its low three bytes are clear, since VPN clients and meshes test bits there.
const controlMark = 0x50000000

// useServer lets the agent's traffic through, and has it follow the server.
func (t *target) useServer(server payload.Server) {
	t.Given.Control = facts.Control{Mark: controlMark, Addresses: server.Addresses, Port: server.Port}
	config := follow.Config{
		Server: server, Mark: controlMark,
		TokenFile: filepath.Join(payload.TokenDir, payload.TokenFile), StateDir: cmp.Or(t.StateDir, payload.StateDir),
	}
	t.follow = func(ctx context.Context, a *agent.Agent) {
		var stopped error
		if config.Routes, stopped = a.ServerRoutes(ctx); stopped == nil {
			follow.Run(ctx, a, config)
		}
	}
}
