package profile

import (
	"encoding"
	"reflect"
	"strconv"

	"github.com/podplumb/podplumb/internal/lang/sysctlkey"
)

// Validate reports every mistake in a Spec. Parse and ParseSpec have done so
// already; it is for a Spec that was built in Go.
func (s *Spec) Validate() error { return s.mistakes().orNil() }

func (s *Spec) mistakes() (errs mistakes) {
	errs.checkLimits("spec", s)
	if len(errs) > 0 {
		return errs
	}
	errs.checkValues(reflect.ValueOf(s).Elem(), "spec")
	errs.checkAppliesTo(s)
	errs.checkForwarding(s.Forwarding)
	errs.checkSysctls(s.Sysctls)
	errs.checkModeEnv(s)
	errs.checkRules(s)
	errs.checkNames(s)
	errs.checkLinks(s.Links)
	errs.checkRoutes(s.Routes)
	errs.checkRouteRules(s.RouteRules, s.Routes)
	return errs
}

func (errs *mistakes) checkLimits(path string, specs ...*Spec) {
	var addresses, rules int
	for _, s := range specs {
		rules += len(s.Routes)
		for _, l := range s.Links {
			if l.Shape != nil {
				rules += len(l.Shape.Except) // each is a filter of its own
			}
		}
		for _, r := range s.RouteRules {
			rules += max(1, len(r.From)) * max(1, len(r.To)) // the kernel takes one pair a rule
		}
		for _, list := range s.ruleLists() {
			rules += len(list.rules)
			for _, r := range list.rules {
				addresses += len(r.match.From) + len(r.match.To)
				if not := r.match.Not; not != nil {
					addresses += len(not.From) + len(not.To)
				}
			}
		}
	}
	if addresses > MaxAddresses {
		errs.add(path, "%d addresses are past the limit of %d: join them into wider CIDRs", addresses, MaxAddresses)
	}
	if rules > MaxRules {
		errs.add(path, "%d rules and routes are past the limit of %d: join rules that differ only in one list", rules, MaxRules)
	}
	errs.checkNameLimits(path, specs)
}

// checkValues holds every single value under v to what its parser could have
// produced, and every required field to being there.
func (errs *mistakes) checkValues(v reflect.Value, path string) {
	if _, ok := reflect.New(v.Type()).Interface().(encoding.TextUnmarshaler); ok {
		errs.checkText(v, path)
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		errs.checkValues(v.Elem(), path)
	case reflect.Slice:
		addresses, _ := v.Interface().([]Address)
		for i := range v.Len() {
			if addresses == nil || !addresses[i].isPlainPrefix() { // a shortcut for long lists
				errs.checkValues(v.Index(i), index(path, i))
			}
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			errs.checkValues(key, path+"."+key.String())
			errs.checkValues(value, path+"."+key.String())
		}
	case reflect.Struct:
		for _, f := range fieldsOf(v.Type()) {
			if value := v.FieldByIndex(f.index); !value.IsZero() {
				errs.checkValues(value, path+"."+f.name)
			} else if f.required {
				errs.add(path+"."+f.name, "is missing: add it")
			}
		}
	default: // any boolean or number will do
	}
}

func (errs *mistakes) checkText(v reflect.Value, path string) {
	text := v.String()
	if printer, ok := v.Interface().(interface{ String() string }); ok {
		text = printer.String()
	}
	again := reflect.New(v.Type())
	parser, _ := again.Interface().(encoding.TextUnmarshaler)
	if err := parser.UnmarshalText([]byte(text)); err != nil {
		errs.add(path, "%v", err)
	} else if !again.Elem().Equal(v) {
		errs.add(path, "%q is not in its plain form: set it with UnmarshalText", text)
	}
}

func (a Address) isPlainPrefix() bool {
	return a.Variable == "" && a.Prefix.IsValid() && a.Prefix == a.Prefix.Masked() && !a.Prefix.Addr().Is4In6()
}

func (errs *mistakes) checkForwarding(choices []Forwarding) {
	var on, off bool
	for _, choice := range choices {
		on = on || choice != ForwardNone
		off = off || choice == ForwardNone
	}
	if choices != nil && len(choices) == 0 {
		errs.add("spec.forwarding", "is empty: write false to turn forwarding off, or remove it to leave it alone")
	} else if on && off {
		errs.add("spec.forwarding", "turns forwarding both on and off: keep one")
	}
}

func (errs *mistakes) checkSysctls(sysctls []Sysctl) {
	values := map[SysctlName]SysctlValue{}
	for i, s := range sysctls {
		path := index("spec.sysctls", i)
		_, notNumber := strconv.ParseUint(string(s.Value), 10, 64)
		earlier, repeated := values[s.Name]
		switch {
		case s.Name == "" || s.Value == "":
		case sysctlkey.NodeWide(s.Name) && !sysctlkey.Known(s.Name) && (sysctlkey.Net(s.Name) || notNumber != nil):
			errs.add(path+".name", "%s is not known as a sysctl that a pod can set: the nearest is %s", s.Name, sysctlkey.Nearest(s.Name))
		case sysctlkey.NodeWide(s.Name) && sysctlkey.Net(s.Name):
			errs.add(path+".name", "%s is node-wide, and the kernel lets no pod set it: set it on the node", s.Name)
		case sysctlkey.NodeWide(s.Name) && notNumber != nil:
			errs.add(path+".value", "%s is node-wide, so it can only be raised to one whole number: set %q on the node", s.Name, s.Value)
		case repeated && earlier != s.Value:
			errs.add(path, "%s is set to both %q and %q: keep one", s.Name, earlier, s.Value)
		}
		values[s.Name] = s.Value
	}
}

func (errs *mistakes) checkModeEnv(s *Spec) {
	seen := map[EnvName]bool{}
	for i, env := range s.FirewallModeEnv {
		path := index("spec.firewallModeEnv", i)
		if seen[env.Name] && env.Name != "" {
			errs.add(path+".name", "%s is listed twice: keep one", env.Name)
		}
		seen[env.Name] = true
		if env.Values != nil && len(env.Values) == 0 {
			errs.add(path+".values", "is empty: map each mode to a word, or remove it to pass the mode's own name")
		} else if _, err := env.ValueFor(s.FirewallMode); err != nil && s.FirewallMode != "" {
			errs.add(path+".values", "%v", err)
		}
	}
}
