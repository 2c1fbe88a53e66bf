package profile

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/podplumb/podplumb/internal/lang/sysctlkey"
)

// Merge joins valid sources into one Plan. A required profile's settings
// beat the annotations', which beat other profiles'; two of the same standing
// that disagree are refused. Beside a required profile, the other sources may
// add only filters and the sysctls that need no grant. The Plan shares the sources' memory.
func Merge(sources ...Source) (*Plan, error) {
	m := merger{claims: map[string]claim{}}
	m.addSources(sources)
	// The required profiles have the limits to themselves, or a tenant who used them up could hold back their edits.
	required := m.Required()
	tenants := m.Sources[len(required):]
	m.errs.checkLimits("the required profiles together", specsOf(required)...)
	m.errs.checkLimits("all sources together", specsOf(tenants)...)
	if len(required) > 0 {
		for _, source := range tenants {
			m.checkTenant(source)
		}
	}
	if len(m.errs) > 0 {
		return nil, Errors(m.errs)
	}
	// Writing ip_forward resets other keys, so forwarding goes first.
	for _, source := range m.Sources {
		m.addForwarding(source)
	}
	for _, source := range m.Sources {
		m.addSettings(source)
		m.addRouting(source)
	}
	m.addNames()
	if len(m.errs) > 0 {
		return nil, Errors(m.errs)
	}
	for i := range m.RouteRules {
		m.RouteRules[i].Priority = cmp.Or(m.RouteRules[i].Priority, DefaultRulePriority+uint32(i))
	}
	return &m.Plan, nil
}

func specsOf(sources []Source) (specs []*Spec) {
	for _, source := range sources {
		specs = append(specs, source.Spec)
	}
	return specs
}

// addSources sorts sources as Plan.Sources says, and keeps the first of any that is named twice.
func (m *merger) addSources(sources []Source) {
	for _, standing := range []standing{requiredProfile, plainProfile, podAnnotations} {
		for _, source := range sources {
			if source.standing() != standing {
				continue
			}
			i := slices.IndexFunc(m.Sources, func(s Source) bool { return s.Name != "" && s.Kind == source.Kind && s.Name == source.Name })
			if i < 0 {
				m.Sources = append(m.Sources, source)
			} else if m.Sources[i].standing() == standing && !reflect.DeepEqual(m.Sources[i].Spec, source.Spec) {
				m.errs.add("", "two different sources are named %s: rename one", source)
			}
		}
	}
}

// standing decides whose setting wins.
type standing int

const (
	plainProfile standing = iota
	podAnnotations
	requiredProfile
)

func (s Source) standing() standing {
	switch {
	case s.Required:
		return requiredProfile
	case s.Kind == Annotations:
		return podAnnotations
	}
	return plainProfile
}

// claim is the value that a source wants for a setting.
type claim struct {
	by    Source
	value string
}

type merger struct {
	Plan
	claims map[string]claim
	errs   mistakes
}

// outcome is what became of a claim.
type outcome int

const (
	lost outcome = iota
	agreed
	won
)

func (m *merger) claim(setting string, next claim) outcome {
	held, contested := m.claims[setting]
	switch {
	case contested && held.value == next.value:
		return agreed
	case !contested || next.by.standing() > held.by.standing():
		m.claims[setting] = next
		return won
	case next.by.standing() == held.by.standing():
		m.errs.add("", "%s sets %s to %s, and %s to %s: make them agree, or set it in one place",
			held.by, setting, held.value, next.by, next.value)
	case held.by.Required:
		m.Overruled = append(m.Overruled, fmt.Sprintf("%s is %s, as the required profile %s says, and not %s as %s asks",
			setting, held.value, held.by, next.value, next.by))
	}
	return lost
}

func (m *merger) addForwarding(source Source) {
	for _, choice := range source.Spec.Forwarding {
		value := SysctlValue("1")
		if choice == ForwardNone {
			value = "0"
		}
		if choice != ForwardIPv6 {
			m.addSysctl(Setting{Sysctl{Name: "net.ipv4.ip_forward", Value: value}, source, choice})
		}
		if choice != ForwardIPv4 {
			// A kernel without IPv6 lacks the key, and forwards none of it.
			m.addSysctl(Setting{Sysctl{Name: "net.ipv6.conf.all.forwarding", Value: value, Optional: choice == ForwardNone}, source, choice})
		}
	}
}

func (m *merger) addSysctl(s Setting) {
	i := slices.IndexFunc(m.Sysctls, func(other Setting) bool { return other.Name == s.Name })
	result := m.claim(string(s.Name), claim{s.From, strconv.Quote(string(s.Value))})
	switch {
	case i < 0:
		m.Sysctls = append(m.Sysctls, s)
	case result == won, result == agreed && s.firmness() > m.Sysctls[i].firmness():
		m.Sysctls[i] = s
	}
}

// firmness ranks settings by how surely they get written.
func (s Setting) firmness() int {
	switch {
	case s.Optional:
		return 0
	case s.Forwarding == ForwardAll:
		return 1
	}
	return 2
}

func (m *merger) addSettings(source Source) {
	s := source.Spec
	if s.FirewallMode != "" && m.claim("firewallMode", claim{source, string(s.FirewallMode)}) == won {
		m.FirewallMode = s.FirewallMode
	}
	if s.Reconcile != nil && m.claim("reconcile", claim{source, strconv.FormatBool(*s.Reconcile)}) == won {
		m.Reconcile = *s.Reconcile
	}
	for _, name := range s.NetAdmin {
		if !slices.Contains(m.NetAdmin, name) {
			m.NetAdmin = append(m.NetAdmin, name)
		}
	}
	for _, env := range s.FirewallModeEnv {
		if m.claim("the values of "+string(env.Name), claim{source, fmt.Sprint(env.Values)}) == won {
			m.FirewallModeEnv = append(slices.DeleteFunc(m.FirewallModeEnv, func(e ModeEnv) bool { return e.Name == env.Name }), env)
		}
	}
	required := m.Required()
	decidesIPv6 := slices.IndexFunc(required, func(r Source) bool { return slices.ContainsFunc(r.Spec.Sysctls, disablesIPv6) })
	for _, sysctl := range s.Sysctls {
		// One link's key would undo that of all links, and no claim would notice.
		if decidesIPv6 >= 0 && !source.Required && disablesIPv6(sysctl) {
			m.Overruled = append(m.Overruled, fmt.Sprintf("%s is left out of %s, since the required profile %s decides on IPv6", sysctl.Name, source, required[decidesIPv6]))
			continue
		}
		m.addSysctl(Setting{Sysctl: sysctl, From: source})
	}
}

func disablesIPv6(s Sysctl) bool { return sysctlkey.DisablesIPv6(s.Name) }

func (m *merger) addRouting(source Source) {
	for _, link := range source.Spec.Links {
		if i := slices.IndexFunc(m.Links, func(l Link) bool { return l.Name == link.Name }); i < 0 {
			m.Links = append(m.Links, link)
		} else if !reflect.DeepEqual(m.Links[i], link) {
			m.errs.add("", "%s and an earlier profile describe the link %s differently: describe it in one place", source, link.Name)
		}
	}
	for _, route := range source.Spec.Routes {
		if i := slices.IndexFunc(m.Routes, func(r Route) bool { return r.key() == route.key() }); i < 0 {
			m.Routes = append(m.Routes, route.withTable())
		} else if m.Routes[i] != route.withTable() {
			m.errs.add("", "%s and an earlier profile route %s differently: keep one, or give them different metrics", source, route.To)
		}
	}
	for _, rule := range source.Spec.RouteRules {
		if !slices.ContainsFunc(m.RouteRules, rule.equal) {
			m.RouteRules = append(m.RouteRules, rule)
		}
	}
}

func (r RouteRule) equal(other RouteRule) bool {
	return r.Table == other.Table && r.Priority == other.Priority && r.Mark == other.Mark && r.In == other.In && r.Out == other.Out &&
		slices.Equal(r.From, other.From) && slices.Equal(r.To, other.To) && r.Not == other.Not && r.ShortestPrefix() == other.ShortestPrefix()
}

// checkTenant refuses all but what can only tighten the required profile. It
// strikes out what is allowed, so that a new field is refused until it is listed here.
func (m *merger) checkTenant(source Source) {
	required := m.Required()
	refuse := func(what string) {
		m.errs.add("", "%s sets %s, but the pod is under the required profile %s, to which a pod may add only filters and safe sysctls: remove it, or ask for it in that profile",
			source, what, required[0])
	}
	rest := *source.Spec
	for _, s := range rest.Sysctls {
		// A node-wide key is up to the install's list of them.
		if !sysctlkey.Tuning(s.Name) && (sysctlkey.Net(s.Name) || !sysctlkey.NodeWide(s.Name)) {
			refuse("the sysctl " + string(s.Name))
		}
	}
	rest.AppliesTo = nil
	rest.Filter = Filters{}
	rest.Sysctls = nil
	if slices.ContainsFunc(required, func(r Source) bool { return r.Spec.FirewallMode == rest.FirewallMode }) {
		rest.FirewallMode = ""
	}
	reconciles := slices.ContainsFunc(required, func(r Source) bool { return r.Spec.Reconcile != nil && *r.Spec.Reconcile })
	if rest.Reconcile != nil && *rest.Reconcile == reconciles {
		rest.Reconcile = nil
	}
	v := reflect.ValueOf(rest)
	for _, f := range fieldsOf(v.Type()) {
		if !isEmpty(v.FieldByIndex(f.index)) {
			refuse(f.name)
		}
	}
}

// isEmpty is IsZero, but takes an empty list for one left out.
func isEmpty(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Slice:
		return v.Len() == 0
	case reflect.Struct:
		for _, field := range v.Fields() {
			if !isEmpty(field) {
				return false
			}
		}
		return true
	default:
		return v.IsZero()
	}
}
