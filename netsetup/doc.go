// Package netsetup makes a Linux network namespace match a profile: its
// sysctls, links, routes, NAT and filters. It is the whole of the program that
// runs in a pod, and it works as well on any host.
//
// Package profile parses and builds the sources that these functions take.
// Each function works on the network namespace of the calling thread. To work
// on another, call runtime.LockOSThread and enter it first. Logs go to glog.
package netsetup
