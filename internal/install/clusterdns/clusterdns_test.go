package clusterdns

import (
	"fmt"
	"testing"
)

func TestTheDomainIsTakenOnlyFromTheKubeletsSearchList(t *testing.T) {
	for text, want := range map[string]string{
		"search team.svc.Corp.test svc.Corp.test Corp.test ec2.internal\nnameserver 10.96.0.10\noptions ndots:5": "{[10.96.0.10] corp.test}",
		"search a.example b.example com\n# nameserver 10.0.0.1\nnameserver fe80::1%eth0\n":                       "{[fe80::1] }",
	} {
		if got := fmt.Sprint(parse(text)); got != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}
