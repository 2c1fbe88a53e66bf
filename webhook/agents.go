package webhook

import (
	"cmp"
	"os"

	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/webhook/internal/agentserver"
	"github.com/podplumb/podplumb/webhook/internal/daemonset"
	"github.com/podplumb/podplumb/webhook/internal/namespaces"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
	"github.com/podplumb/podplumb/webhook/internal/profilestatus"
)

// connectAgents adds the parts that serve the agents and the node daemons, and that publish what those report.
func (s *server) connectAgents(profileStore *profiles.Store, namespaceCache *namespaces.Cache) (err error) {
	install := names.Install{Name: s.Name, Namespace: s.Namespace}
	config := agentserver.Config{
		Cluster: s.Cluster, Install: install,
		Port: uint16(s.AgentPort), CA: s.AgentCA, Profiles: profileStore, Pods: s.pods, Services: s.routes.Services,
		Challenge: s.Settings.BootstrapChallenge, Metrics: s.Metrics, API: apiService(),
	}
	// A server that was started by hand may have no install, and so no Service or CA for agents.
	replica := os.Getenv(names.PodNameEnv)
	if replica != "" {
		if s.statusWriter, err = profilestatus.New(profilestatus.Config{
			Cluster: s.Cluster, Install: install, Replica: replica, Delivery: cmp.Or(s.Settings.Delivery, DeliverByContainers),
			Pods: s.pods, Profiles: profileStore, Selectors: s.selectors, Namespaces: namespaceCache, Metrics: s.Metrics,
		}); err != nil {
			return err
		}
		config.Reports = s.statusWriter.Agents
	}
	if s.agents, err = agentserver.New(config); err != nil {
		return err
	}
	s.routes.Server = s.agents.Address
	s.routes.ServesAgents = replica != ""
	s.caches = append(s.caches, cache{"Service's addresses", s.agents.FollowService, s.agents.Synced})
	if replica != "" {
		s.daemonSet, err = daemonset.New(daemonset.Config{
			Cluster: s.Cluster, Install: install, Leads: s.statusWriter.Leads, Address: s.agents.Address, Pods: s.pods,
		})
	}
	return err
}
