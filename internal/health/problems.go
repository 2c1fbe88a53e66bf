package health

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/podplumb/podplumb/internal/wire/payload"
)

const createAgain = "create the pod again"

// judgeSetup looks at what the pod's object says of its start.
func judgeSetup(pod *Pod) problem {
	if pod.own != nil && pod.own.unmet != "" {
		return problemf(NotInjected, "it was not injected, so %s: %s", pod.own.unmet, createAgain)
	}
	for _, step := range pod.Steps {
		stopped := pod.Ended && step.Container == payload.AgentContainer && pod.appRan
		if step.State == Failed && !stopped {
			return problemf(SetupFailed, "%s failed: %s", step.Container, step.Message)
		}
	}
	if pod.NotStarted != "" && pod.Ended {
		return problemf(SetupFailed, "it ended before it was set up: %s", pod.NotStarted)
	}
	if pod.NotStarted != "" {
		return problemf(Starting, "nothing is in force yet: %s", pod.NotStarted)
	}
	for _, step := range pod.Steps {
		if step.Container == payload.AgentContainer && step.State != Running {
			return problemf(Starting, "%s is not running: %s", step.Container, cmp.Or(step.Message, "the kubelet is about to start it"))
		}
		if step.Container != payload.AgentContainer && step.State != Done {
			return problemf(Starting, "%s has not finished: %s", step.Container, cmp.Or(step.Message, "it is "+string(step.State)))
		}
	}
	if pod.tooManyProfiles {
		return problemf(Unknown, "only the first %d of its profiles can be checked: join some of them", maxEntries)
	}
	return problem{}
}

// judgeAgent finds the problems that belong to no one profile. each holds those that do.
func judgeAgent(pod *Pod, agent Observed, each []problem) problem {
	if pod.Server != "" && (agent.Report == nil || agent.NoServer != "") {
		return problemf(NoServer, "its agent has no server, so no edit reaches it: %s",
			cmp.Or(agent.NoServer, "it has not reported to one; its log says why"))
	}
	report := agent.Report
	has := func(state State) bool {
		return slices.ContainsFunc(each, func(p problem) bool { return p.state == state })
	}
	switch {
	case report == nil:
		return problem{}
	case report.Drift != "":
		return problemf(Drifted, "it has drifted: %s", report.Drift)
	case report.Failing && has(Refused):
		// It may have drifted as well, so none of its profiles can be vouched for.
		return problemf(Refused, "its agent cannot apply an edit: the pod's Events say why")
	case report.Failing:
		return problemf(Drifted, "it has drifted, and its agent cannot keep it repaired: the pod's Events say why")
	case report.Refusal != "" && !has(Refused) && !has(ProfileMissing) && !has(ProfileInvalid):
		return problem{Refused, report.Refusal}
	case report.Restart != "" && !has(RestartNeeded):
		return problemf(RestartNeeded, "%s: %s", report.Restart, createAgain)
	}
	return problem{}
}

// judgeProfile compares one of a pod's profiles, which it has at the revision actual, with what is wanted.
func judgeProfile(pod *Pod, use Use, required bool, actual payload.Revision, wanted Wanted, report *Agent) problem {
	name := NameOf(use.Ref)
	now, known := wanted.Profiles[use.Ref]
	switch {
	case use.Given && use.Admitted.UID == "" && !required:
		return problem{} // it came from a file, of which the cluster knows nothing
	case use.Required && !required:
		return problemf(RestartNeeded, "the cluster no longer requires %s of it: %s", name, createAgain)
	case !use.Given && pod.own == nil && required:
		return problemf(NotInjected, "it lacks the required profile %s: %s", use.Name, createAgain)
	case !use.Given && pod.own == nil:
		return problemf(NotInjected, "it names the profile %s, and was not given it: %s", name, createAgain)
	case !known || !use.Given && now.Outline == nil && !now.Missing && !now.Invalid:
		return problemf(Unknown, "you may not read %s, and no server has said what it holds now: ask an admin to run podplumb doctor", name)
	case now.Missing:
		return problemf(ProfileMissing, "its profile %s does not exist, so no pod can replace it: create the profile", name)
	case now.Invalid:
		return problemf(ProfileInvalid, "generation %d of %s is not valid: podplumb check shows the mistake", now.Generation, name)
	case !use.Given:
		return judgeOutline(pod, use, now)
	case actual == now.Revision && report != nil && report.Restart != "" && actual != use.Admitted:
		return problemf(RestartNeeded, "%s: %s", report.Restart, createAgain)
	case actual == now.Revision:
		return problem{}
	case !pod.TakesEdits():
		return problemf(RestartNeeded, "%s, and no agent follows it: %s", behind(name, actual, now.Revision), createAgain)
	case report != nil && (report.Refusal != "" || report.Failing):
		return problem{Refused, cmp.Or(report.Refusal, behind(name, actual, now.Revision))}
	}
	return problem{Updating, behind(name, actual, now.Revision)}
}

func judgeOutline(pod *Pod, use Use, now Profile) problem {
	overruling := pod.own.annotations
	if use.Required {
		overruling = Outline{}
	}
	lacks := pod.own.lacks(now.Outline, overruling)
	switch {
	case lacks == "":
		return problem{}
	case use.Required:
		return problemf(NotInjected, "it lacks the required profile %s, since %s: %s", use.Name, lacks, createAgain)
	case len(pod.Steps) == 0 && now.Generation <= 1:
		return problemf(NotInjected, "it was not injected with %s, so %s: %s", NameOf(use.Ref), lacks, createAgain)
	}
	return problemf(RestartNeeded, "it was not injected with generation %d of %s, so %s: %s", now.Generation, NameOf(use.Ref), lacks, createAgain)
}

func behind(name string, actual, now payload.Revision) string {
	if actual.UID != now.UID {
		return fmt.Sprintf("it has an earlier profile of the name %s", name)
	}
	return fmt.Sprintf("it has generation %d of %s, which is now at %d", actual.Generation, name, now.Generation)
}
