# shellcheck shell=bash
# Gives the test node a cgroup tree of its own, on cgroup v1 and v2.

cgroup_v2() { ! grep -qv '^0::' /proc/self/cgroup; }

delegate_controllers() { sed 's/[a-z_]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control; }

# Prints the directory under which the node's cgroup goes, in each hierarchy.
# On v1 that is the caller's cgroup, so the caller's limits still hold.
# On v2 a cgroup with processes in it cannot pass controllers on, so it is the root.
parent_cgroups() {
  local controllers path mount
  if cgroup_v2; then
    delegate_controllers
    echo /sys/fs/cgroup
    return
  fi
  while IFS=: read -r _ controllers path; do
    mount=/sys/fs/cgroup/${controllers#name=}
    [ -n "$controllers" ] || mount=/sys/fs/cgroup/unified
    [ ! -d "$mount" ] || echo "$mount${path%/}"
  done </proc/self/cgroup
}

# Moves this shell into new cgroups, and lists them in FILE.
enter_new_cgroups() { # FILE
  local parent child file parents
  parents=$(parent_cgroups)
  while read -r parent; do
    child=$parent/podplumb-test-$$
    mkdir "$child"
    echo "$child" >>"$1"
    cgroup_v2 || for file in cpuset.cpus cpuset.mems; do
      [ ! -e "$parent/$file" ] || cat "$parent/$file" >"$child/$file"
    done
    # By default the whole node would weigh as much as one compiler that runs beside it.
    [ ! -e "$child/cpu.shares" ] || echo 2048 >"$child/cpu.shares"
    [ ! -e "$child/cpu.weight" ] || echo 200 >"$child/cpu.weight"
    echo $BASHPID >"$child/cgroup.procs"
  done <<<"$parents"
}

# Runs inside the node's cgroup namespace.
mount_cgroups() {
  local controllers name
  if cgroup_v2; then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mkdir /sys/fs/cgroup/node
    echo $$ >/sys/fs/cgroup/node/cgroup.procs
    until_ok 10 delegate_controllers
    return
  fi
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controllers _; do
    name=/sys/fs/cgroup/${controllers#name=}
    case $controllers in
      "") mkdir /sys/fs/cgroup/unified && mount -t cgroup2 cgroup2 /sys/fs/cgroup/unified ;;
      name=*) mkdir "$name" && mount -t cgroup -o "none,$controllers" cgroup "$name" ;;
      *) mkdir "$name" && mount -t cgroup -o "$controllers" cgroup "$name" ;;
    esac
  done </proc/self/cgroup
  # On v1 all pods together would weigh as much as one of the daemons' threads.
  for name in /sys/fs/cgroup/*/cpu.shares; do
    [ ! -e "$name" ] || { mkdir "${name%/*}/k8s.io" && echo 4096 >"${name%/*}/k8s.io/cpu.shares"; }
  done
}
