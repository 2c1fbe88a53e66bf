package budget

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

const limit = 256 << 20

func planOf(t *testing.T, addresses int, required bool) *profile.Plan {
	t.Helper()
	list := make([]string, addresses)
	for i := range list {
		list[i] = fmt.Sprintf("10.%d.%d.1", i>>8, i&255)
	}
	spec, err := profile.ParseSpec([]byte("filter: {egress: {rules: [{action: drop, to: [" + strings.Join(list, ",") + "]}]}}"))
	if err != nil {
		t.Fatal(err)
	}
	return &profile.Plan{Sources: []profile.Source{{Spec: spec, Required: required}}}
}

func onNFTables() bool { return false }

// fill charges pods until one is refused.
func fill(t *testing.T, b *Budget, namespace string, plan *profile.Plan) (accounts []*Account, refusal string) {
	t.Helper()
	for range 1000 {
		account := b.Open(namespace)
		if err := account.Charge(plan, nil, onNFTables); err != nil {
			return accounts, err.Error()
		}
		accounts = append(accounts, account)
	}
	t.Fatal("no pod was refused")
	return nil, ""
}

func TestOneNamespaceCannotTakeWhatOthersNeed(t *testing.T) {
	b, large := New(limit), planOf(t, 10_000, false)
	first, refusal := fill(t, b, "first", large)
	if len(first) == 0 || !strings.Contains(refusal, "for one namespace") {
		t.Fatalf("after %d pods: %s", len(first), refusal)
	}
	if second, _ := fill(t, b, "second", large); len(second) != len(first) {
		t.Errorf("the second namespace got %d pods, and the first %d", len(second), len(first))
	}
	if _, refusal := fill(t, b, "third", large); !strings.Contains(refusal, "this node's pods") {
		t.Errorf("got %s", refusal)
	}
	for name, plan := range map[string]*profile.Plan{"an ordinary pod": planOf(t, 100, false), "a required profile": planOf(t, 10_000, true)} {
		if err := b.Open("first").Charge(plan, nil, onNFTables); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	if err := first[0].Charge(large, nil, onNFTables); err != nil {
		t.Errorf("an edit that takes no more: %v", err)
	}
	first[0].Reset(Held{})
	if again, _ := fill(t, b, "first", large); len(again) != 1 {
		t.Errorf("one pod left, and made room for %d", len(again))
	}
}

func TestAnApplyThatWouldNotFitIsRefused(t *testing.T) {
	account, plan := New(limit).Open("tenant"), planOf(t, 20_000, false)
	err := account.Charge(plan, nil, func() bool { return true })
	if err == nil || !strings.Contains(err.Error(), "--daemon-limits") || account.Held() != (Held{}) {
		t.Errorf("on iptables: got %v, and a charge of %+v", err, account.Held())
	}
	if err := account.Charge(plan, nil, onNFTables); err != nil {
		t.Errorf("on nftables: %v", err)
	}
}

func TestLargeWorkWaitsOnlyForLargeWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, ran := New(limit), errors.New("ran")
		work := func() error { return ran }
		_ = b.Do(t.Context(), true, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), settleTime/2)
			defer cancel()
			if small, large := b.Do(ctx, false, work), b.Do(ctx, true, work); !errors.Is(small, ran) || !errors.Is(large, context.DeadlineExceeded) {
				t.Errorf("small work gave %v, and large work %v", small, large)
			}
			return nil
		})
	})
}

func TestARequiredProfilesServicesAreNotChargedToTheTenant(t *testing.T) {
	spec, err := profile.ParseSpec([]byte("filter: {egress: {rules: [{action: accept, services: [shared/db]}]}}"))
	if err != nil {
		t.Fatal(err)
	}
	account := New(limit).Open("tenant")
	db := payload.Service{Name: "shared/db", Ports: []payload.ServicePort{{Endpoints: make([]netip.AddrPort, 4000)}}}
	err = account.Charge(&profile.Plan{Sources: []profile.Source{{Spec: spec, Required: true}}}, []payload.Service{db}, onNFTables)
	if held := account.Held(); err != nil || held.tenant != 0 || held.required == 0 {
		t.Errorf("%+v, %v", held, err)
	}
}
