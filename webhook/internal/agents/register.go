package agents

import (
	"context"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/internal/agentapi"
	"github.com/podplumb/podplumb/webhook/internal/roster"
)

var errTaken = refusal{http.StatusConflict, roster.ErrTaken.Error()}

// register makes sure that the entry's key is the pod's.
func (s *Server) register(ctx context.Context, pod *corev1.Pod, entry roster.Entry, challenge agentapi.Challenge) error {
	held, err := s.roster.Find(ctx, pod.UID, entry.Key)
	if err != nil {
		return err
	}
	if held != nil && held.Key == entry.Key {
		return nil // no challenge: the certificate is of use only to the holder of a key that has passed one
	}
	if entry.BootID, err = s.bootID(ctx, pod.Spec.NodeName); err != nil {
		return err
	}
	// A pod outlives a reboot of its node, and the key in its memory volume does not.
	if held != nil && (held.BootID == "" || entry.BootID == "" || held.BootID == entry.BootID) {
		return errTaken
	}
	if s.config.Challenge {
		if err := callBack(ctx, pod, challenge); err != nil {
			return err
		}
	}
	service := s.currentService()
	if service == nil {
		return errors.Errorf("the Service %s is missing: run podplumb install again", s.config.Install.Service())
	}
	err = s.roster.Register(ctx, entry, held, metav1.OwnerReference{APIVersion: "v1", Kind: "Service", Name: service.Name, UID: service.UID})
	if errors.Is(err, roster.ErrTaken) {
		return errTaken
	}
	return err
}

func (s *Server) bootID(ctx context.Context, name string) (string, error) {
	if name == "" {
		return "", forbidden("it is on no node yet")
	}
	node, err := s.core.Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", forbidden("its node %s does not exist", name)
	}
	if err != nil {
		return "", errors.Wrap(err, "reading its node")
	}
	return node.Status.NodeInfo.BootID, nil
}

// challengeRequired is the answer to a request whose agent is not listening yet.
type challengeRequired struct{ agentapi.ChallengeRequired }

func (challengeRequired) Error() string { return "a challenge is required" }

// callbackTimeout is for each of the pod's addresses.
const callbackTimeout = 3 * time.Second

// callBack has the agent prove, at the pod's address on record, that the request was its own.
func callBack(ctx context.Context, pod *corev1.Pod, challenge agentapi.Challenge) error {
	if len(pod.Status.PodIPs) == 0 {
		return errors.New("the kubelet has not reported its address yet")
	}
	if challenge.Port == 0 {
		var required challengeRequired
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			for _, port := range container.Ports {
				required.AvoidPorts = append(required.AvoidPorts, uint16(port.ContainerPort))
			}
		}
		return required
	}
	var failures []string
	// This replica may have only one of the pod's families.
	for _, ip := range pod.Status.PodIPs {
		err := ask(ctx, net.JoinHostPort(ip.IP, strconv.Itoa(int(challenge.Port))), challenge)
		if err == nil {
			return nil
		}
		failures = append(failures, ip.IP+": "+err.Error())
	}
	return forbidden("the challenge failed (%s): if a network policy blocks it, let the server reach the pod, or install without --bootstrap-challenge",
		strings.Join(failures, "; "))
}

func ask(ctx context.Context, address string, challenge agentapi.Challenge) error {
	deadline := time.Now().Add(callbackTimeout)
	conn, err := (&net.Dialer{Deadline: deadline}).DialContext(ctx, "tcp", address)
	if err != nil {
		return errors.WithStack(err)
	}
	defer conn.Close()
	if err := conn.SetDeadline(deadline); err != nil {
		return errors.WithStack(err)
	}
	return challenge.Ask(conn)
}
