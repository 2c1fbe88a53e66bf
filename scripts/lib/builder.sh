# shellcheck shell=bash
# Finds the program that builds images. It needs need.sh, and a function fail.

# Sets BUILDER, unless it is set, and installs buildah if that is the one.
need_builder() {
  local candidate
  # A client can be installed with no engine behind it.
  for candidate in docker podman; do
    if [ -z "${BUILDER:-}" ] && have $candidate && $candidate info >/dev/null 2>&1; then BUILDER=$candidate; fi
  done
  case ${BUILDER:=buildah} in
    buildah)
      have buildah || have apt-get || fail "there is no program that builds images: install Docker or podman, and start it"
      need_apt buildah && need_done
      ;;
    docker | podman) ;;
    *) fail "BUILDER is \"$BUILDER\": use docker, podman or buildah" ;;
  esac
}

stored() { # REF
  case $BUILDER in
    buildah) buildah inspect --type image "$1" ;;
    *) $BUILDER image inspect "$1" ;;
  esac >/dev/null 2>&1
}
