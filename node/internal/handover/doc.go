// Package handover lets one daemon at a time serve a node. A new one asks the old one to stop, and is given the sockets
// in which the pods' DNS packets wait, so that an upgrade delays a look-up by a moment and loses none.
package handover
