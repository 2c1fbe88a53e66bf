# shellcheck shell=bash
# Finds the programs that a script needs, and installs those that are missing.
# Call need_apt and need_conda, then need_done, which names in one message all that is still missing.

PATH=$PATH:/usr/sbin:/sbin
missing=()
if [ "$(id -u)" = 0 ]; then
  : "${PODPLUMB_CACHE:=/var/cache/podplumb}"
else
  : "${PODPLUMB_CACHE:=${XDG_CACHE_HOME:-$HOME/.cache}/podplumb}"
fi
export PODPLUMB_CACHE

have() { # PROGRAM...
  local program
  for program; do command -v "$program" >/dev/null || return 1; done
}

# Scripts run side by side, and neither apt nor micromamba likes company.
one_at_a_time() { # CMD...
  mkdir -p "$PODPLUMB_CACHE"
  flock "$PODPLUMB_CACHE/install.lock" "$@" >&2
}

need_apt() { # PROGRAM[:PACKAGE]...
  local entry packages=()
  for entry; do have "${entry%:*}" || packages+=("${entry#*:}"); done
  ((${#packages[@]})) || return 0
  if [ "$(id -u)" = 0 ] && have apt-get; then
    echo "Installing ${packages[*]} with apt" >&2
    one_at_a_time apt-get update -qq || true # one broken source need not stop the rest
    DEBIAN_FRONTEND=noninteractive one_at_a_time apt-get install -qq -y --no-install-recommends "${packages[@]}" && return
  fi
  missing+=("the Debian packages ${packages[*]}, or your system's equivalents")
}

# Puts the environment NAME in front of the PATH, and creates it first if need be.
need_conda() { # NAME PACKAGE...
  local prefix=$PODPLUMB_CACHE/$1
  shift
  PATH=$prefix/bin:$PATH
  [ ! -e "$prefix/complete" ] || return 0
  if have micromamba; then
    echo "Installing $* from conda-forge into $prefix" >&2
    # shellcheck disable=SC2016 # the inner shell expands them
    one_at_a_time sh -c '[ -e "$0/complete" ] || { rm -rf "$0" && micromamba create -q -y -p "$0" -c conda-forge "$@" && touch "$0/complete"; }' \
      "$prefix" "$@" && return
  fi
  missing+=("the conda-forge packages $*, or the same programs from elsewhere (given micromamba, this script installs them)")
}

need_done() {
  ((${#missing[@]})) || return 0
  echo "${0##*/}: programs are missing. Install these and run it again:" >&2
  printf '  - %s\n' "${missing[@]}" >&2
  exit 1
}
