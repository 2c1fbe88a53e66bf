package budget

import (
	"reflect"
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// What stays in the daemon and in the kernel for as long as a pod runs. The kernel's part is charged to the daemon too.
const (
	bytesPerEntry = 320
	bytesPerRule  = 4 << 10
	// bytesPerPair is for a name of the greatest length, and an address in the sets of four rules.
	bytesPerPair = 1 << 10
	freePairs    = 250
	// rulesForNames is what the sets of a rule with hosts, and its further forms, add to it.
	rulesForNames = 4
	bytesPerLink  = 256 << 10
	// freeBytes of a pod are not counted, so that an ordinary one is never refused for what others hold.
	freeBytes = 128 << 10
)

// Of the limit, the required profiles and the tenants' sources each get a quarter for the one large apply that is under
// way, and three sixteenths for what stays. One namespace may hold half of the tenants' part.
func (b *Budget) peak() int64  { return b.limit / 4 }
func (b *Budget) pool() int64  { return b.limit / 16 * 3 }
func (b *Budget) share() int64 { return b.pool() / 2 }

// Held is the memory that one pod is charged.
type Held struct{ required, tenant int64 }

// Account is one sandbox's.
type Account struct {
	budget    *Budget
	namespace string
	held      Held
	// learned is for the addresses that the pod has looked up. It counts as the tenant's.
	learned int64
}

// Open starts an account at nothing.
func (b *Budget) Open(namespace string) *Account { return &Account{budget: b, namespace: namespace} }

const raiseLimit = "make the profile smaller, or ask an admin to raise the memory in --daemon-limits"

// Charge replaces what the pod is charged by what a plan takes, or refuses the plan and changes nothing.
func (a *Account) Charge(plan *profile.Plan, services []payload.Service, usesIPTables func() bool) error {
	var required, tenant footprint
	var requiredServices []profile.ServiceName
	for _, source := range plan.Sources {
		if source.Required {
			required.add(source.Spec)
			requiredServices = append(requiredServices, source.Spec.Services()...)
		} else {
			tenant.add(source.Spec)
		}
	}
	for i, service := range services {
		payer := &tenant
		if slices.Contains(requiredServices, service.Name) {
			payer = &required
		}
		payer.Size = payer.Plus(payload.SizeOfServices(services[i : i+1]))
	}
	b := a.budget
	if b.limit == 0 {
		return nil
	}
	for _, f := range []footprint{required, tenant} {
		need := f.NFTablesBytes()
		if f.IPTablesBytes() > b.peak() && usesIPTables() {
			need = f.IPTablesBytes()
		}
		if need > b.peak() {
			return errors.Errorf("%d entries in %d rules take about %d MiB to apply, and the node's daemon has %d MiB for that: %s",
				f.Addresses, f.Rules, need>>20+1, b.peak()>>20, raiseLimit)
		}
	}

	next := Held{required: required.retained(), tenant: tenant.retained()}
	b.mu.Lock()
	defer b.mu.Unlock()
	more := Held{required: next.required - a.held.required, tenant: next.tenant - a.held.tenant}
	switch {
	case more.required > 0 && b.required+more.required > b.pool():
		return errors.Errorf("the required profiles of this node's pods would take more than the %d MiB that its daemon has for them: %s", b.pool()>>20, raiseLimit)
	case more.tenant > 0 && b.byNamespace[a.namespace]+more.tenant > b.share():
		return errors.Errorf("the pods of %s would take more than the %d MiB that this node's daemon has for one namespace: %s", a.namespace, b.share()>>20, raiseLimit)
	case more.tenant > 0 && b.tenants+more.tenant > b.pool():
		return errors.Errorf("this node's pods would take more than the %d MiB that its daemon has for them: %s", b.pool()>>20, raiseLimit)
	}
	a.set(next)
	return nil
}

// ChargeLearned reports whether the pod may keep so many pairs of a name and an address, and if so charges them.
func (a *Account) ChargeLearned(pairs int) bool {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	more := int64(max(0, pairs-freePairs))*bytesPerPair - a.learned
	if more <= 0 {
		return true
	}
	// Half of each part stays for profiles, so that look-ups cannot keep a pod from starting.
	if b.limit > 0 && (b.byNamespace[a.namespace]+more > b.share()/2 || b.tenants+more > b.pool()/2) {
		return false
	}
	a.learned += more
	a.addToTenants(more)
	return true
}

// Close gives back all that the pod is charged.
func (a *Account) Close() {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.set(Held{})
	a.addToTenants(-a.learned)
	a.learned = 0
}

// Held is what the pod's plan is charged now.
func (a *Account) Held() Held {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	return a.held
}

// Reset goes back to an earlier charge of the plan.
func (a *Account) Reset(to Held) {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.set(to)
}

func (a *Account) set(to Held) {
	a.budget.required += to.required - a.held.required
	a.addToTenants(to.tenant - a.held.tenant)
	a.held = to
}

func (a *Account) addToTenants(bytes int64) {
	b := a.budget
	b.tenants += bytes
	b.byNamespace[a.namespace] += bytes
	if b.byNamespace[a.namespace] == 0 {
		delete(b.byNamespace, a.namespace)
	}
}

// footprint counts each entry of a rule's lists as an address, and each route and sysctl as a rule.
type footprint struct {
	payload.Size
	links int
}

func (f *footprint) add(spec *profile.Spec) {
	for _, match := range spec.Matches() {
		f.Rules++
		f.Addresses += entries(&match.Conditions) + entries(match.Not)
	}
	if egress := spec.Filter.Egress; egress != nil {
		for _, rule := range egress.Rules {
			f.Addresses += len(rule.Hosts)
			if rule.ByName() {
				f.Rules += rulesForNames
			}
		}
	}
	f.Rules += len(spec.Routes) + len(spec.Sysctls)
	for _, rule := range spec.RouteRules {
		f.Rules += max(1, len(rule.From)) * max(1, len(rule.To))
	}
	for _, link := range spec.Links {
		f.links++
		f.Rules += len(link.Addresses)
		if link.Shape != nil {
			f.Rules += len(link.Shape.Except)
		}
	}
}

func entries(conditions *profile.Conditions) (count int) {
	if conditions == nil {
		return 0
	}
	for _, field := range reflect.ValueOf(conditions).Elem().Fields() {
		if field.Kind() == reflect.Slice {
			count += field.Len()
		}
	}
	return count
}

func (f footprint) retained() int64 {
	return max(0, int64(f.Addresses)*bytesPerEntry+int64(f.Rules)*bytesPerRule+int64(f.links)*bytesPerLink-freeBytes)
}
