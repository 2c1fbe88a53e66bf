# shellcheck shell=bash
# Sets VERSION, unless it is set, to what git calls the working tree.

: "${VERSION:=$(git describe --tags --always --dirty 2>/dev/null || echo unknown)}"
[[ $VERSION =~ ^[A-Za-z0-9][A-Za-z0-9._+-]*$ ]] || {
  echo "${0##*/}: VERSION \"$VERSION\" may hold only letters, digits and ._+-, as in v1.2.3" >&2
  exit 2
}
