package agentserver

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podplumb/podplumb/internal/install/agentca"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/webhook/internal/agentserver/leases"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
)

// issuedNames is the allow-list of certificates.
var issuedNames = []agentapi.CertificateName{agentapi.AgentCertificate}

// A certificate lives for baseLifetime and a part of maxSkew, so that pods that started together do not renew together.
const (
	baseLifetime = time.Hour
	maxSkew      = 30 * time.Minute
)

func lifetime(pod types.UID) time.Duration {
	sum := sha256.Sum256([]byte(pod))
	return baseLifetime + time.Duration(binary.BigEndian.Uint32(sum[:]))*time.Second%maxSkew
}

func (s *Server) serveBootstrap(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), requestTimeout)
	defer cancel()
	r.Body = http.MaxBytesReader(w, r.Body, agentapi.MaxReportBytes)
	reply, err := s.bootstrap(ctx, r)
	status := http.StatusOK
	var required challengeRequired
	switch {
	case errors.As(err, &required):
		status = http.StatusPreconditionRequired
		answer(w, status, required.ChallengeRequired)
	case err != nil:
		status = refuse(w, r, err)
	default:
		answer(w, status, reply)
	}
	s.metrics.bootstraps.WithLabelValues(strconv.Itoa(status)).Inc()
}

func answer[B *agentapi.BootstrapReply | agentapi.ChallengeRequired](w http.ResponseWriter, status int, body B) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // an agent that has gone asks again
}

// request is a BootstrapRequest that is well formed.
type request struct {
	agentapi.BootstrapRequest
	key *ecdsa.PublicKey
}

func readRequest(r *http.Request) (request, error) {
	var q request
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = decode(body, &q.BootstrapRequest, &q.Profiles)
	}
	// A later version may give a field another type, so its number is looked at first.
	if q.APIVersion != agentapi.Version && (err == nil || q.APIVersion != "") {
		return q, malformed("the apiVersion %.64q is not known: this server speaks %s, so upgrade it, or use its image in the pod", q.APIVersion, agentapi.Version)
	}
	if err != nil {
		return q, malformed("the body is not a bootstrap request: %.200v", err)
	}
	if len(q.PublicKeys) > maxKeys {
		return q, malformed("publicKeys is past the limit of %d keys", maxKeys)
	}
	parsed, _ := x509.ParsePKIXPublicKey(q.PublicKeys[agentapi.AgentCertificate])
	q.key, _ = parsed.(*ecdsa.PublicKey)
	if q.key == nil || q.key.Curve != elliptic.P256() {
		return q, malformed("publicKeys.%s must be an ECDSA P-256 key, as PKIX in DER", agentapi.AgentCertificate)
	}
	if len(q.Challenge.Secret) != agentapi.SecretBytes {
		return q, malformed("challenge.secret must be %d bytes", agentapi.SecretBytes)
	}
	return q, nil
}

func (s *Server) bootstrap(ctx context.Context, r *http.Request) (*agentapi.BootstrapReply, error) {
	q, err := readRequest(r)
	if err != nil {
		return nil, err
	}
	id, _, err := s.bearer(ctx, r.Header.Get("Authorization"))
	if err != nil {
		return nil, err
	}
	reply, err := s.bootstrapPod(ctx, id, q)
	return reply, errors.Wrapf(err, "the pod %s", id)
}

func (s *Server) bootstrapPod(ctx context.Context, id leases.Pod, q request) (*agentapi.BootstrapReply, error) {
	pod, err := s.readPod(ctx, id)
	if err != nil {
		return nil, err
	}
	for name := range q.PublicKeys {
		if !slices.Contains(issuedNames, name) {
			return nil, forbidden("it asks for the certificate %.64q, which is not one that is issued", name)
		}
	}
	ca, _ := s.config.CA.Get() // the handshake needed one
	if !slices.Contains(ca.Known, q.CAID) {
		return nil, forbidden("it expects the CA %.64q, which this install has never had", q.CAID)
	}
	entry := leases.Entry{Pod: id, Key: keyID(q.key), Restarts: pod.restarts, Confirmed: time.Now()}
	for _, p := range pod.profiles {
		entry.Profiles = append(entry.Profiles, profiles.KeyOf(p.Kind, id.Namespace, p.Name))
	}
	if err := s.register(ctx, pod, entry, q.Challenge); err != nil {
		return nil, err
	}
	reply, err := issue(ca, id, q.key)
	if err != nil {
		return nil, err
	}
	reply.Profiles = s.configuration(ctx, id, pod.profiles, q.Profiles)
	return reply, nil
}

func issue(ca *agentca.CA, pod leases.Pod, key *ecdsa.PublicKey) (*agentapi.BootstrapReply, error) {
	subject := pkix.Name{Organization: []string{pod.Namespace}, OrganizationalUnit: []string{pod.Name}, CommonName: string(pod.UID)}
	certificate, err := ca.Sign(key, subject, lifetime(pod.UID))
	if err != nil {
		return nil, err
	}
	return &agentapi.BootstrapReply{
		APIVersion:        agentapi.Version,
		Certificates:      map[agentapi.CertificateName][]byte{agentapi.AgentCertificate: certificate.Raw},
		RenewAfterSeconds: int(time.Until(certificate.NotAfter).Seconds() * 2 / 3),
		CAID:              ca.ID,
		CABundle:          string(ca.Bundle),
	}, nil
}

// A reply is in memory until the agent has read it, so its profiles have a limit. The rest follow on the stream.
const (
	maxReplyBytes = 64 << 10
	replyTimeout  = 2 * time.Second
)

// configuration gives the admitted profiles as they are now, and no others, whatever the agent says that it has.
func (s *Server) configuration(ctx context.Context, pod leases.Pod, admitted, inForce []agentapi.Applied) (current []payload.Encoded) {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	room := maxReplyBytes
	for _, has := range admitted {
		if at := slices.IndexFunc(inForce, func(p agentapi.Applied) bool { return p.Ref == has.Ref }); at >= 0 {
			has = inForce[at]
		}
		p, err := s.revisions.notBefore(ctx, profiles.KeyOf(has.Kind, pod.Namespace, has.Name), has.Revision)
		if err != nil {
			break
		}
		if p == nil || len(p.Services) > 0 { // the stream brings those ahead of it
			continue
		}
		room -= len(p.Encoded.Spec) + len(p.Encoded.Packed)
		if room < 0 {
			break
		}
		current = append(current, p.Encoded)
	}
	return current
}

// keyID is the SHA-256 fingerprint of a key's point.
func keyID(key *ecdsa.PublicKey) string {
	point, _ := key.Bytes() // the key was parsed, so it is valid
	sum := sha256.Sum256(point)
	return hex.EncodeToString(sum[:])
}
