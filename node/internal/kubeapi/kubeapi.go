// Package kubeapi makes the daemon's three kinds of request to the API server. It watches and lists nothing.
package kubeapi

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/pkg/errors"
	"k8s.io/client-go/rest"

	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// timeout is short, since other pods may be waiting for their turn.
const timeout = 5 * time.Second

// Client is one install's. It uses none of client-go's typed clients, which would link the types of every API.
type Client struct {
	http    *http.Client
	host    string
	install names.Install
}

// New makes a client with the pod's own ServiceAccount. It makes no request.
func New(install names.Install) (*Client, error) {
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, errors.WithStack(err)
	}
	config.Timeout = timeout
	config.UserAgent = rest.DefaultKubernetesUserAgent()
	client, err := rest.HTTPClientFor(config)
	return &Client{http: client, host: config.Host, install: install}, errors.WithStack(err)
}

// object is as much as the daemon reads of any kind.
type object struct {
	Metadata struct {
		payload.Revision
		Labels map[string]string `json:"labels"`
	} `json:"metadata"`
	Spec json.RawMessage   `json:"spec"`
	Data map[string]string `json:"data"`
	// Message is that of a Status, which comes in place of the object.
	Message string `json:"message"`
	Reason  string `json:"reason"`
}

func (c *Client) get(ctx context.Context, collection, name string) (found object, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.host+collection+url.PathEscape(name), nil)
	if err != nil {
		return found, errors.WithStack(err)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return found, errors.WithStack(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil {
		err = json.Unmarshal(body, &found)
	}
	if response.StatusCode != http.StatusOK {
		return found, errors.Errorf("the API server answered %s: %s", response.Status, found.Message)
	}
	return found, errors.WithStack(err)
}

// Labels are those of a namespace.
func (c *Client) Labels(ctx context.Context, name string) (map[string]string, error) {
	namespace, err := c.get(ctx, "/api/v1/namespaces/", name)
	return namespace.Metadata.Labels, errors.Wrapf(err, "reading what the namespace %s is granted", name)
}

// ClusterProfile reads a ClusterNetProfile. If there is none, the source has no Spec.
func (c *Client) ClusterProfile(ctx context.Context, name string) (profile.Source, payload.Revision, error) {
	source := profile.Source{Kind: profile.ClusterNetProfile, Name: name}
	found, err := c.get(ctx, "/apis/podplumb.io/v1/clusternetprofiles/", name)
	if found.Reason == "NotFound" {
		return source, payload.Revision{}, nil
	}
	if err == nil {
		source.Spec, err = profile.ParseSpec(found.Spec)
	}
	return source, found.Metadata.Revision, errors.Wrapf(err, "reading the required profile %s", name)
}

// Server says where podplumb's server is, and which CAs it has now.
func (c *Client) Server(ctx context.Context) (server payload.Server, _ error) {
	name := c.install.Of(names.Node)
	configMap, err := c.get(ctx, "/api/v1/namespaces/"+c.install.Namespace+"/configmaps/", name)
	if err != nil {
		return server, errors.Wrapf(err, "reading configmap/%s", name)
	}
	text, written := configMap.Data[agentapi.ServerKey]
	if !written {
		return server, errors.Errorf("the server has not yet put its address in configmap/%s", name)
	}
	err = json.Unmarshal([]byte(text), &server)
	return server, errors.Wrapf(err, "reading configmap/%s", name)
}
