//go:build cluster

// Package testcluster gives tests a real Kubernetes, the one that tests/cluster starts, with podplumb
// installed through its Job, and outside hosts to exchange packets with.
//
// A method with no error result fails the test when something goes wrong.
// Whatever a test makes is removed when it ends, and described first if it failed.
package testcluster

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/podplumb/podplumb/internal/install/clientset"
	"github.com/podplumb/podplumb/tests/kit/testdns"
)

// Cluster is a running cluster. It has one node, until AddNode adds more.
type Cluster struct {
	// Kubeconfig is a file with an admin's rights that works from this machine's own network, as on a
	// workstation: it reaches the API server and nothing else.
	Kubeconfig string
	Config     *rest.Config
	Client     *clientset.Clientset
	Dynamic    *dynamic.DynamicClient
	// Node is the first node's network, from which pods and Services can be reached.
	Node *Network

	dir        string
	scratch    string
	path       string
	throwaway  bool
	private    bool
	disconnect context.CancelFunc
	image      func() (string, error)
	clients    func() (string, error)
	zone       func() (*testdns.Zone, error)
	install    func() (*Install, error)
	byNode     func() (*Install, error)
}

// Open joins the cluster that runs in the directory $PODPLUMB_CLUSTER, or else starts a throwaway one.
func Open() (*Cluster, error) { return open(os.Getenv("PODPLUMB_CLUSTER")) }

// Private starts a cluster for one test, with tests/cluster's settings such as "K8S_VERSION=1.29.4".
// It costs about 20 s of CPU: where a second install will do, use Cluster.Install.
func Private(t testing.TB, env ...string) *Cluster {
	t.Helper()
	c, err := open("", env...)
	check(t, err)
	c.private = true
	t.Cleanup(func() { check(t, c.Close()) })
	return c
}

func open(dir string, env ...string) (*Cluster, error) {
	ctx, cancel := context.WithCancel(context.Background())
	c := &Cluster{dir: dir, disconnect: cancel}
	c.image = sync.OnceValues(func() (string, error) { return script(nil, "tests/images", "podplumb", c.dir) })
	c.clients = sync.OnceValues(func() (string, error) { return script(nil, "tests/images", "clients", c.dir) })
	c.zone = sync.OnceValues(func() (*testdns.Zone, error) { return c.serveZone(ctx) })
	c.install = sync.OnceValues(c.installDefault)
	c.byNode = sync.OnceValues(c.installByNode)
	var err error
	if dir == "" {
		c.dir = filepath.Join(os.TempDir(), "podplumb-test-"+rand.String(8))
		c.throwaway = true
		err = c.start(env)
	}
	if err == nil {
		c.scratch, err = os.MkdirTemp(c.dir, "client-")
	}
	if err == nil {
		err = c.connect(ctx)
	}
	if err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(env []string) error {
	// The test's timeout and Ctrl-C run no clean-up, so the script also watches this process.
	_, err := script(append(env, "CLUSTER_OWNER="+strconv.Itoa(os.Getpid())), "tests/cluster", "up", c.dir)
	return err
}

func (c *Cluster) connect(ctx context.Context) error {
	if _, err := script(nil, "tests/images", "app", c.dir); err != nil {
		return err
	}
	path, err := os.ReadFile(filepath.Join(c.dir, "path"))
	if err != nil {
		return err
	}
	c.path = strings.TrimSpace(string(path))
	root, err := c.NodeNamed(FirstNode).root()
	if err != nil {
		return err
	}
	c.Node, err = openNetwork(root + "/proc/1/ns/net")
	if err != nil {
		return err
	}
	address, err := c.Node.forward(ctx, "127.0.0.1:6443")
	if err != nil {
		return err
	}
	if err := c.writeKubeconfig(address); err != nil {
		return err
	}
	if c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig); err != nil {
		return err
	}
	c.Config.QPS = -1
	c.Config.WarningHandler = rest.NoWarnings{}
	if c.Client, err = clientset.New(c.Config); err != nil {
		return err
	}
	c.Dynamic, err = dynamic.NewForConfig(c.Config)
	return err
}

func (c *Cluster) writeKubeconfig(address string) error {
	config, err := clientcmd.LoadFromFile(filepath.Join(c.dir, "super-admin.conf"))
	if err != nil {
		return err
	}
	for _, cluster := range config.Clusters {
		cluster.Server = "https://" + address
		cluster.TLSServerName = "kubernetes"
	}
	c.Kubeconfig = filepath.Join(c.scratch, "kubeconfig")
	return clientcmd.WriteToFile(*config, c.Kubeconfig)
}

// Close stops the cluster, unless it was running before Open.
func (c *Cluster) Close() error {
	c.disconnect()
	if c.Node != nil {
		c.Node.close()
	}
	if _, err := os.Stat(c.dir); err == nil && c.throwaway {
		if _, err := script(nil, "tests/cluster", "down", c.dir); err != nil {
			return errors.Wrap(err, "stopping the cluster")
		}
	}
	return os.RemoveAll(c.scratch)
}

// Dir holds the cluster's logs, and its CA in pki/.
func (c *Cluster) Dir() string { return c.dir }

// Image builds podplumb's image from the working tree, loads it, and returns its name.
func (c *Cluster) Image(t testing.TB) string {
	t.Helper()
	image, err := c.image()
	check(t, err)
	return image
}

// ImageAs gives podplumb's image one more name, to upgrade to or to stand for a mirror's.
func (c *Cluster) ImageAs(t testing.TB, ref string) string {
	t.Helper()
	for _, node := range c.Nodes() {
		node.Run(t, "ctr", "-n", "k8s.io", "images", "tag", "--force", c.Image(t), ref).OK()
	}
	return ref
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
