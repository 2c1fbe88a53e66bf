// Package e2e tests podplumb on a real cluster, with real pods and packets. Its tests need root and the tag cluster.
package e2e
