// Package filelock takes a lock that processes share through a file, and waits for it with a limit.
package filelock
