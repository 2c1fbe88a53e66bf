# shellcheck shell=bash
# Builds as the Dockerfile does. Each other set of flags would compile Kubernetes' client once more, which takes minutes.

export CGO_ENABLED=0
export GOFLAGS="-trimpath -buildvcs=false -gcflags=all=-dwarf=false '-gcflags=k8s.io/...=-dwarf=false -l'"
command -v go >/dev/null || {
  echo "${0##*/}: Go is not on the PATH: install Go 1.26 or later. Under sudo, try: sudo env \"PATH=\$PATH\" make …" >&2
  exit 1
}
