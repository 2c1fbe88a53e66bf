// Package version says which release a program was built from.
package version

import "runtime/debug"

// stamp is set by the linker in release archives and in the image, whose builds do not see git.
var stamp string

// String is the release, such as "v1.2.3". Go records it for go install, and for a build in a git checkout.
// A build that has no way to know gives "unknown".
func String() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "unknown"
}
