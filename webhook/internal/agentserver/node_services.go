package agentserver

import (
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

func (n *nodeSession) servicesChanged(p *nodePod) {
	n.behind.Store(p, true)
	n.wake()
}

func (n *nodeSession) sendServiceNews() error {
	news := map[string][]payload.Service{}
	for key := range n.behind.Range {
		n.behind.Delete(key)
		p := key.(*nodePod)
		news[string(p.pod.UID)] = p.services.takeNews()
	}
	return n.sendServices(news)
}

// sendServices takes Services by the UID of their pod, and sends each once for all the pods that get it.
func (n *nodeSession) sendServices(byPod map[string][]payload.Service) error {
	type version struct {
		name   profile.ServiceName
		digest string
	}
	updates := map[version]*agentapi.NodeUpdate{}
	for pod, all := range byPod {
		for _, service := range all {
			key := version{service.Name, service.Digest()}
			if updates[key] == nil {
				updates[key] = &agentapi.NodeUpdate{Services: []payload.Service{service}}
			}
			updates[key].Pods = append(updates[key].Pods, pod)
		}
	}
	for _, update := range updates {
		if err := n.send(agentapi.Line(*update)); err != nil {
			return err
		}
	}
	return nil
}
