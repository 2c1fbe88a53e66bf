package iptables

import (
	"regexp"
	"strings"
	"sync"

	"github.com/podplumb/podplumb/netsetup/internal/kmod"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

var (
	// lacksModule is what the programs say when the kernel lacks a match, a target, a table or a type of chain.
	lacksModule = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`missing kernel module|Couldn't load (match|target)|initialize (ip6?tables )?table|CHAIN_(ADD|UPDATE) failed \((No such file|.*not supported)`)
	})
	usesModule = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^\*(\w+)$| -m (\w+)| -j ([A-Z]+)(?: |$)`) })
)

// explainMissingModules names all the modules that the inputs need at once, since a program stops at the first.
func (v Variant) explainMissingModules(err error, inputs map[ruleset.Family]string) error {
	if err == nil || !lacksModule().MatchString(err.Error()) {
		return err
	}
	var needed []string
	for family, input := range inputs {
		needed = append(needed, v.modules(family, input)...)
	}
	return kmod.Explain(err, needed)
}

// modules lists the kernel modules that an input of iptables-restore needs.
func (v Variant) modules(family ruleset.Family, input string) (modules []string) {
	ip := "ip"
	if family == ruleset.IPv6 {
		ip = "ip6"
	}
	if v == NFT {
		modules = append(modules, "nft_compat")
	}
	for _, found := range usesModule().FindAllStringSubmatch(input, -1) {
		switch table, extension := found[1], found[2]+found[3]; {
		case table != "" && v == Legacy:
			modules = append(modules, ip+"table_"+table)
		case table == "nat":
			modules = append(modules, "nft_chain_nat")
		case table == "" && extension != "ACCEPT" && extension != "DROP" && extension != "RETURN":
			modules = append(modules, moduleOf(ip, extension))
		}
	}
	return modules
}

func moduleOf(ip, extension string) string {
	switch extension {
	case "tcp", "udp":
		return "xt_tcpudp"
	case "icmp", "icmp6":
		return ip + "_tables"
	case "SNAT", "DNAT":
		return "xt_nat"
	case "MARK", "CONNMARK", "SET":
		return "xt_" + strings.ToLower(extension)
	case "REJECT":
		return ip + "t_REJECT"
	}
	return "xt_" + extension
}
