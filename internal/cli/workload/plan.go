package workload

import (
	"fmt"
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/cli/input"
	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/lang/suggest"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Plan gives what files ask for. If they hold a workload that is annotated or selected, that is its
// annotations and the profiles that it names or must have; otherwise it is all their profiles.
func Plan(files []input.File) (*profile.Plan, error) {
	m := Read(files)
	if len(m.Mistakes) > 0 {
		return nil, m.Mistakes
	}
	annotated := slices.DeleteFunc(slices.Clone(m.Objects), func(o Object) bool { return !o.OptsIn() && len(m.Required(o)) == 0 })
	switch {
	case len(annotated) > 1:
		second := annotated[1]
		return nil, profile.Errors{second.Mistake(0, "", fmt.Sprintf(
			"%s is annotated, and so is %s in %s: give one workload at a time, with its profiles", second, annotated[0], annotated[0].File))}
	case len(annotated) == 1:
		return annotated[0].Plan(m.Profiles, m.Required(annotated[0])...)
	case len(m.Profiles) == 0 && !slices.ContainsFunc(m.Objects, func(o Object) bool { return o.Kind == "" }):
		return nil, errors.Errorf("-f: the input holds no %s, no %s and no pod template with a %s annotation",
			profile.NetProfile, profile.ClusterNetProfile, annotation.Prefix)
	}
	return input.Plan(files)
}

// Plan merges the pod's annotations and those of the profiles that it names or must have. Its error is a profile.Errors.
func (o Object) Plan(profiles []profile.Profile, required ...profile.Source) (*profile.Plan, error) {
	request, err := o.Request()
	if err != nil {
		return nil, err
	}
	var (
		sources []profile.Source
		errs    profile.Errors
	)
	for _, ref := range append(required, request.Profiles...) {
		p, err := o.Lookup(ref, profiles)
		if err != nil && ref.Required {
			continue // the namespace names one that only its cluster has
		}
		p.Required = ref.Required
		if err != nil {
			errs = append(errs, o.Mistake(o.ProfileLine(ref), string(annotation.Profile), err.Error()))
		}
		sources = append(sources, p.Source)
	}
	if len(errs) > 0 {
		return nil, errs
	}
	if request.Spec != nil {
		sources = append(sources, request.Source())
	}
	plan, err := profile.Merge(sources...)
	if mistakes := new(profile.Errors); errors.As(err, mistakes) {
		for _, m := range *mistakes {
			errs = append(errs, o.Mistake(o.AnnotationLine(annotation.Profile, 0), m.Path, m.Message))
		}
		return nil, errs
	}
	return plan, nil
}

// Lookup finds the profile that an entry of the pod's profile annotation names.
// An object without a namespace is taken to be in the other one's.
func (o Object) Lookup(ref profile.Source, profiles []profile.Profile) (profile.Profile, error) {
	var possible, elsewhere []profile.Profile
	for _, p := range profiles {
		switch {
		case p.Kind != ref.Kind || p.Name != ref.Name:
		case p.Namespace == o.Namespace:
			return p, nil
		case p.Namespace == "" || o.Namespace == "":
			possible = append(possible, p)
		default:
			elsewhere = append(elsewhere, p)
		}
	}
	switch {
	case len(possible) == 1:
		return possible[0], nil
	case len(possible) > 1:
		return profile.Profile{}, errors.Errorf("the input has a %s %s in both %s and %s: give %s a namespace",
			ref.Kind, ref.Name, possible[0].Namespace, possible[1].Namespace, o)
	case len(elsewhere) > 0:
		return profile.Profile{}, errors.Errorf("the input has the %s %s only in the namespace %s, and a pod can use only its own namespace's: give -f the one in %s",
			ref.Kind, ref.Name, elsewhere[0].Namespace, o.Namespace)
	}
	names := make([]string, len(profiles))
	for i, p := range profiles {
		names[i] = p.String()
	}
	advice := "give its file with -f too"
	if i := slices.IndexFunc(profiles, func(p profile.Profile) bool { return p.Name == ref.Name }); i >= 0 {
		advice += ", or write " + names[i] + " for the " + string(profiles[i].Kind)
	} else if nearest, likely := suggest.Nearest(ref.String(), names); likely {
		advice += ", or did you mean " + nearest + "?"
	}
	return profile.Profile{}, errors.Errorf("the input holds no %s %s: %s", ref.Kind, ref.Name, advice)
}
