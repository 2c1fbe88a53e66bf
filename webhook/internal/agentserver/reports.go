package agentserver

import (
	"encoding/json"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/webhook/internal/agentserver/leases"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
	"github.com/podplumb/podplumb/webhook/internal/reports"
)

// missedReports is how many reports an agent or a daemon may owe before its stream is ended. TCP's keep-alives cannot
// tell, since the kernel answers them for a process that hangs.
const missedReports = 3

// A podReporter turns the reports on one pod, from its agent or its node's daemon, into Events, metrics and a PodReport.
type podReporter struct {
	server *Server
	pod    leases.Pod
	// profiles are those that the pod was admitted with.
	profiles []profiles.Key
	// from is the source of its Events.
	from     string
	denials  podDenials
	services podServices

	repairs      prometheus.Counter
	leaveMetrics func()
	// published is nil in a server that publishes nothing.
	published *reports.Connection
}

func (s *Server) newPodReporter(pod leases.Pod, own []profiles.Key, from string, wake func()) *podReporter {
	r := &podReporter{server: s, pod: pod, profiles: own, from: from}
	r.services = podServices{index: s.config.Services, namespace: pod.Namespace, wake: wake}
	r.repairs, r.leaveMetrics = s.metrics.repairs.join(pod.Namespace)
	if all := s.config.Reports; all != nil {
		r.published = all.Connect(pod.Namespace, pod.Name, pod.UID)
	}
	return r
}

// take passes a report on, and returns its summary.
func (r *podReporter) take(report agentapi.Report) health.Agent {
	summary := summarize(report, r.pod.Namespace, r.profiles)
	r.publish(summary, report.Details, report.News)
	r.takeDenied(report)
	r.services.set(report.Services)
	r.repairs.Add(float64(report.Repairs))
	r.record(report.Events)
	return summary
}

func (r *podReporter) publish(summary health.Agent, details json.RawMessage, news bool) {
	if r.published != nil {
		r.published.Report(summary, checkedDetails(details), news)
	}
}

// close says that nothing reports on the pod any more.
func (r *podReporter) close() {
	r.services.set(nil)
	r.leaveMetrics()
	r.denials.close()
	if r.published != nil {
		r.published.Close()
	}
}

// summarize lists the pod's own profiles in their order, and ignores what the report says of others.
func summarize(report agentapi.Report, namespace string, own []profiles.Key) health.Agent {
	inForce := map[profiles.Key]payload.Revision{}
	for _, p := range report.Profiles {
		inForce[profiles.KeyOf(p.Kind, namespace, p.Name)] = p.Revision
	}
	summary := health.Agent{Drift: printable(report.Drift), Refusal: printable(report.Refusal), Restart: printable(report.Restart)}
	for _, key := range own {
		summary.Profiles = append(summary.Profiles, agentapi.Applied{Ref: agentapi.Ref{Kind: key.Kind(), Name: key.Name}, Revision: inForce[key]})
	}
	const mostFilters, filterBytes = 16, 300
	for _, filter := range report.Auditing[:min(len(report.Auditing), mostFilters)] {
		summary.Auditing = append(summary.Auditing, printable(filter[:min(len(filter), filterBytes)]))
	}
	// Agents of the first release set the flags, and give the reasons only as Events.
	summary.Failing = report.Failing && summary.Drift == "" && summary.Refusal == ""
	if report.NeedsRestart && summary.Restart == "" {
		summary.Restart = "an edit takes a new pod, as the pod's Events say"
	}
	return summary
}

// checkedDetails keeps only the fields of a report, so that nothing an agent sends can make its PodReport unwritable.
func checkedDetails(text json.RawMessage) []byte {
	if len(text) == 0 || len(text) > agentapi.MaxDetailsBytes {
		return nil
	}
	report, err := podstatus.Decode(text)
	if err != nil {
		return nil
	}
	return report.EncodeWithin(agentapi.MaxDetailsBytes)
}
