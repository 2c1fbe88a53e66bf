package sysctlkey

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// ValueError is a value that is not of its key's form.
type ValueError struct {
	Key, Value string
	// Want describes the form.
	Want string
	// Tolerated says that the kernel takes the value all the same, as it does a list with too few or too many numbers.
	Tolerated bool
}

func (e *ValueError) Error() string {
	return fmt.Sprintf("%q is not a value of %s: write %s", e.Value, e.Key, e.Want)
}

// CheckValue returns a *ValueError if the key's form is known, and the value is not of it.
func CheckValue[K, V ~string](key K, value V) error {
	generic, _ := withoutLink(string(key))
	check := known()[generic]
	if check == nil {
		return nil
	}
	mistake := check(string(value))
	if mistake == nil {
		return nil
	}
	mistake.Key = string(key)
	mistake.Value = string(value)
	return mistake
}

// form gives nil for a good value, and otherwise an error without its Key and Value.
type form func(value string) *ValueError

var (
	oneNumber  = numbers{count: 1, want: "one whole number"}.check
	notBelow0  = between(0, math.MaxInt32)
	bufferSize = numbers{count: 3, want: "three sizes in bytes, the least, the first and the most, such as 4096 131072 6291456", least: 1, most: math.MaxInt32}.check
)

// otherForms holds the keys that take anything but one number of any size. A range is here only if every kernel holds to it.
var otherForms = map[string]form{
	"fs.mqueue.msg_max":                       between(1, 65536),
	"kernel.core_pattern":                     anyText,
	"kernel.domainname":                       anyText,
	"kernel.hostname":                         anyText,
	"kernel.sem":                              numbers{count: 4, want: "four whole numbers, such as 32000 1024000000 500 32000"}.check,
	"kernel.shm_rmid_forced":                  between(0, 1),
	"net.core.default_qdisc":                  anyText,
	"net.core.rps_default_mask":               anyText,
	"net.core.somaxconn":                      notBelow0,
	"net.ipv4.ip_default_ttl":                 between(1, 255),
	"net.ipv4.ip_local_port_range":            portRange,
	"net.ipv4.ip_local_reserved_ports":        rangeList(math.MaxUint16, "ports and ranges with commas and no spaces between them, such as 8080,30000-32767"),
	"net.ipv4.ip_unprivileged_port_start":     between(0, math.MaxUint16),
	"net.ipv4.ping_group_range":               numbers{count: 2, want: "the first and the last group ID, such as 0 2147483647", most: math.MaxUint32 - 1}.check,
	"net.ipv4.tcp_allowed_congestion_control": anyText,
	"net.ipv4.tcp_congestion_control":         anyText,
	"net.ipv4.tcp_fastopen_key":               anyText,
	"net.ipv4.tcp_mem":                        numbers{count: 3, want: "three numbers of pages"}.check,
	"net.ipv4.tcp_rmem":                       bufferSize,
	"net.ipv4.tcp_syn_retries":                between(1, 127),
	"net.ipv4.tcp_wmem":                       bufferSize,
	"net.ipv4.udp_mem":                        numbers{count: 3, want: "three numbers of pages"}.check,
	"net.ipv6.conf.*.hop_limit":               between(1, 255),
	"net.ipv6.conf.*.stable_secret":           anyText,
	"net.ipv6.icmp.ratemask":                  rangeList(math.MaxUint8, "ICMPv6 types and ranges with commas and no spaces between them, such as 0-1,3-127"),
	"net.mptcp.path_manager":                  anyText,
	"net.mptcp.scheduler":                     anyText,
}

func anyText(string) *ValueError { return nil }

// numbers is a form of so many numbers. With a most of 0 they may have any size.
type numbers struct {
	count       int
	want        string
	least, most int64
}

func between(least, most int64) form {
	return numbers{count: 1, want: fmt.Sprintf("one whole number from %d to %d", least, most), least: least, most: most}.check
}

// The kernel reads a number as C does: in hexadecimal after 0x, and in octal after 0.
var cNumber = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^-?(0[xX][0-9a-fA-F]+|0[0-7]*|[1-9][0-9]*)$`) })

func (n numbers) check(value string) *ValueError {
	words := strings.Fields(value)
	for _, word := range words[:min(len(words), n.count)] {
		number, _ := new(big.Int).SetString(word, 0)
		if !cNumber().MatchString(word) || number.BitLen() > 64 {
			return &ValueError{Want: n.want}
		}
		if n.most != 0 && (!number.IsInt64() || number.Int64() < n.least || number.Int64() > n.most) {
			return &ValueError{Want: n.want}
		}
	}
	if len(words) != n.count {
		return &ValueError{Want: n.want, Tolerated: true}
	}
	return nil
}

func portRange(value string) *ValueError {
	ports := numbers{count: 2, want: "the first and the last port with a space between them, such as 10240 65000", least: 1, most: math.MaxUint16}
	if mistake := ports.check(value); mistake != nil {
		return mistake
	}
	words := strings.Fields(value)
	if !isRange(words[0], words[1], math.MaxUint16) {
		return &ValueError{Want: ports.want}
	}
	return nil
}

func rangeList(most int64, want string) form {
	return func(value string) *ValueError {
		for entry := range strings.SplitSeq(strings.TrimSuffix(value, ","), ",") {
			first, last, found := strings.Cut(entry, "-")
			if !found {
				last = first
			}
			if value != "" && !isRange(first, last, most) {
				return &ValueError{Want: want}
			}
		}
		return nil
	}
}

func isRange(first, last string, most int64) bool {
	from, fromErr := strconv.ParseInt(first, 0, 64)
	to, toErr := strconv.ParseInt(last, 0, 64)
	return cNumber().MatchString(first) && cNumber().MatchString(last) && fromErr == nil && toErr == nil && from <= to && to <= most
}
