// Package daemon is the process behind node delivery. It sets up each opted-in pod of its node from outside, before any
// of the pod's containers starts, and keeps it so.
package daemon
