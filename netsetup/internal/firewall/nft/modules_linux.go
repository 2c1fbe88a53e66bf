package nft

// moduleByExpression has the expressions that are not part of nf_tables itself, for a table of the family inet.
var moduleByExpression = map[string]string{
	"ct": "nft_ct", "fib": "nft_fib_inet", "masq": "nft_masq", "nat": "nft_nat", "redir": "nft_redir",
	"queue": "nft_queue", "reject": "nft_reject_inet", "socket": "nft_socket", "tproxy": "nft_tproxy", "xfrm": "nft_xfrm",
}

// modules lists the kernel modules that the rules need. The kernel does not say which one it lacks.
func (w *wanted) modules() (modules []string) {
	for _, h := range w.hooks {
		if h.kind == "nat" {
			modules = append(modules, "nft_chain_nat")
		}
	}
	for _, rules := range w.rules {
		for _, r := range rules {
			for _, e := range decodeExpressions(r.exprs) {
				if module, ok := moduleByExpression[e.name]; ok {
					modules = append(modules, module)
				}
			}
		}
	}
	return modules
}
