package inspect

import (
	"context"
	"encoding/json"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// A survey gathers what the rule of package health needs. For one namespace, the view role is enough.
type survey struct {
	client *kube.Client
	// now is by the API server's clock, since a workstation's may be wrong.
	now        time.Time
	namespaces map[string]*corev1.Namespace
	servers    map[string][]*health.NamespaceReport
	agents     map[types.NamespacedName]*health.PodReport
	// profiles has nil for one that the user may not read.
	profiles map[types.NamespacedName]*health.Profile
	// selections is nil if the user may not list the ClusterNetProfiles.
	selections required.Selections
	// delivery is set by one who can read the install's options. Others have it from the NamespaceReports.
	delivery delivery.Kind
	// own is set by the same: the install's namespace, where no profile selects a pod.
	own string
}

// newSurvey reads a namespace, or with "" all of them. With a pod's name it reads only that one's report, with its details.
func newSurvey(ctx context.Context, c *kube.Client, namespace, pod string) (s *survey, err error) {
	s = &survey{
		client: c, servers: map[string][]*health.NamespaceReport{}, agents: map[types.NamespacedName]*health.PodReport{},
		profiles: map[types.NamespacedName]*health.Profile{},
	}
	if s.now, err = c.Now(ctx); err != nil {
		return nil, err
	}
	if s.namespaces, err = readNamespaces(ctx, c, namespace); err != nil {
		return nil, err
	}
	if s.selections, err = readSelections(ctx, c); err != nil {
		return nil, err
	}
	if err := eachReport(ctx, c, health.NamespaceReports, namespace, "", func(r *health.NamespaceReport) {
		s.servers[r.Namespace] = append(s.servers[r.Namespace], r)
	}); err != nil {
		return nil, err
	}
	return s, eachReport(ctx, c, health.PodReports, namespace, pod, func(r *health.PodReport) {
		if pod == "" {
			r.Details = nil
		}
		r.Denied = nil
		s.agents[types.NamespacedName{Namespace: r.Namespace, Name: r.Name}] = r
	})
}

func readNamespaces(ctx context.Context, c *kube.Client, only string) (map[string]*corev1.Namespace, error) {
	if only != "" {
		namespace, err := c.CoreV1().Namespaces().Get(ctx, only, metav1.GetOptions{})
		return map[string]*corev1.Namespace{only: namespace}, needsView(err, only)
	}
	list, err := c.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, needsView(err, only)
	}
	namespaces := map[string]*corev1.Namespace{}
	for _, namespace := range list.Items {
		namespaces[namespace.Name] = &namespace
	}
	return namespaces, nil
}

// needsView adds the fix to a refusal.
func needsView(err error, namespace string) error {
	switch {
	case !apierrors.IsForbidden(err):
		return errors.WithStack(err)
	case namespace == "":
		return errors.Wrap(err, "this takes the view role in all namespaces; without it, name one with -n")
	}
	return errors.Wrapf(err, "this takes the view role in the namespace %s", namespace)
}

// eachReport visits nothing where the CRD is missing, as before an upgrade or with pods from `podplumb inject`.
func eachReport[Report any](ctx context.Context, c *kube.Client, resource schema.GroupVersionResource, namespace, name string, visit func(*Report)) error {
	options := metav1.ListOptions{Limit: 500}
	if name != "" {
		options.FieldSelector = "metadata.name=" + name
	}
	for {
		page, err := c.Dynamic.Resource(resource).Namespace(namespace).List(ctx, options)
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return needsView(err, namespace)
		}
		for _, item := range page.Items {
			report := new(Report)
			text, err := item.MarshalJSON()
			if err == nil {
				err = json.Unmarshal(text, report)
			}
			if err != nil {
				return errors.Wrapf(err, "reading %s/%s", resource.Resource, item.GetName())
			}
			visit(report)
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return nil
		}
	}
}

func (s *survey) report(pod *health.Pod) *health.PodReport {
	report := s.agents[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}]
	if report == nil || report.PodUID != pod.UID {
		return nil
	}
	return report
}

func (s *survey) observe(pod *health.Pod) health.Observed {
	return health.Observe(pod, s.report(pod), s.servers[pod.Namespace], s.now)
}

// judge applies the rule.
func (s *survey) judge(ctx context.Context, pod *health.Pod, agent health.Observed) (health.Verdict, error) {
	wanted := health.Wanted{Required: s.required(pod.Namespace), Profiles: map[agentapi.Ref]health.Profile{}}
	for _, use := range pod.Uses(pod.Labels.Required(wanted.Required)) {
		now, err := s.profile(ctx, pod.Namespace, use.Ref)
		if err != nil {
			return health.Verdict{}, err
		}
		if now != nil {
			wanted.Profiles[use.Ref] = *now
		}
	}
	return health.Judge(pod, wanted, agent), nil
}

// profile gives a profile as it is now, or nil if that cannot be learned. A tenant may not read a ClusterNetProfile,
// and has it from a current NamespaceReport.
func (s *survey) profile(ctx context.Context, namespace string, ref agentapi.Ref) (_ *health.Profile, err error) {
	key := types.NamespacedName{Namespace: namespace, Name: ref.Name}
	if ref.Kind == profile.ClusterNetProfile {
		key.Namespace = ""
	}
	now, read := s.profiles[key]
	if !read {
		if now, err = s.readProfile(ctx, key); err != nil {
			return nil, err
		}
		s.profiles[key] = now
	}
	if now != nil || ref.Kind != profile.ClusterNetProfile {
		return now, nil
	}
	for _, report := range s.servers[namespace] {
		if published, ok := report.ClusterProfiles[ref.Name]; ok && report.Current(s.now) {
			return &published, nil
		}
	}
	return nil, nil
}

// profileResource is that of a namespace's profiles, or with "" of the cluster's.
func profileResource(namespace string) schema.GroupVersionResource {
	resource := schema.GroupVersionResource{Group: "podplumb.io", Version: "v1", Resource: "netprofiles"}
	if namespace == "" {
		resource.Resource = "clusternetprofiles"
	}
	return resource
}

func (s *survey) readProfile(ctx context.Context, key types.NamespacedName) (*health.Profile, error) {
	object, err := s.client.Dynamic.Resource(profileResource(key.Namespace)).Namespace(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsForbidden(err):
		return nil, nil
	case apierrors.IsNotFound(err):
		return &health.Profile{Missing: true}, nil
	case err != nil:
		return nil, errors.Wrapf(err, "reading %s/%s", profileResource(key.Namespace).Resource, key.Name)
	}
	text, err := json.Marshal(object.Object["spec"])
	if err != nil {
		return nil, errors.WithStack(err)
	}
	spec, mistake := profile.ParseSpec(text)
	now := &health.Profile{Revision: payload.Revision{UID: string(object.GetUID()), Generation: object.GetGeneration()}, Invalid: mistake != nil}
	if !now.Invalid {
		now.Outline = health.OutlineOf(spec)
	}
	return now, nil
}
