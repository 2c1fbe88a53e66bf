// Package node says how the node daemon is configured, and what it needs of a node. Package daemon is the daemon itself.
package node
