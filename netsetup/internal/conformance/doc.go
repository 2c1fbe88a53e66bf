// Package conformance holds nothing but the tests that keep the firewall's
// backends alike. Each runs on nftables, iptables-nft and iptables-legacy, with
// real packets in both families, and holds the evaluator behind `podplumb trace`
// to the same outcomes.
package conformance
