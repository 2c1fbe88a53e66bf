# shellcheck shell=bash
# What runs inside the test node's namespaces. The working directory is the cluster's.

NODE_IP=192.0.2.1
NODE_IP6=2001:db8::1
SERVICE_CIDRS=10.96.0.0/16,fd00:96::/112
POD_CIDR=10.244.0.0/24
POD_CIDR6=fd00:244::/64

isolate_mounts() {
  local name key
  mount --make-rprivate /
  for name in /run /var/lib/kubelet /var/lib/cni /var/log/pods /var/log/containers; do
    mkdir -p "$name" && mount -t tmpfs tmpfs "$name"
  done
  mkdir containerd
  # Overlays do not nest.
  [ "$(stat -f -c %T .)" != overlayfs ] || mount -t tmpfs tmpfs containerd
  mount -t sysfs sysfs /sys
  mount_cgroups
  # The kubelet writes these machine-wide settings at start: give it plain files instead.
  for key in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    [ -e "/proc/sys/$key" ] || continue
    cat "/proc/sys/$key" >"/run/${key//\//.}"
    mount --bind "/run/${key//\//.}" "/proc/sys/$key"
  done
  mount --make-rshared /
}

# The default routes end at a link with nobody behind it.
isolate_network() {
  echo node >/proc/sys/kernel/hostname
  echo 1 | tee /proc/sys/net/ipv4/ip_forward >/proc/sys/net/ipv6/conf/all/forwarding
  echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
  ip link set lo up
  ip link add eth0 type veth peer name void
  ip link set void up && ip link set eth0 up
  ip addr add $NODE_IP/24 dev eth0
  ip addr add $NODE_IP6/64 dev eth0
  ip route add default dev eth0
  ip -6 route add default dev eth0
}

write_credentials() {
  local phase common=(--cert-dir "$PWD/pki" --kubernetes-version "$(kubeadm version -o short)")
  kubeadm init phase certs ca "${common[@]}"
  kubeadm init phase certs apiserver "${common[@]}" --apiserver-advertise-address $NODE_IP --service-cidr $SERVICE_CIDRS
  kubeadm init phase certs apiserver-kubelet-client "${common[@]}"
  kubeadm init phase certs sa --cert-dir "$PWD/pki"
  for phase in super-admin kubelet; do
    kubeadm init phase kubeconfig $phase "${common[@]}" --apiserver-advertise-address $NODE_IP --kubeconfig-dir "$PWD"
  done
}

write_config() {
  mkdir cni
  cat >cni/10-test.conflist <<JSON
{"cniVersion": "1.0.0", "name": "test", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "$POD_CIDR"}], [{"subnet": "$POD_CIDR6"}]],
           "routes": [{"dst": "0.0.0.0/0"}, {"dst": "::/0"}]}}]}
JSON
  cat >containerd.toml <<TOML
version = 2
root = "$PWD/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "podplumb.test/pause:1"
  restrict_oom_score_adj = true # root may lack CAP_SYS_RESOURCE
  disable_apparmor = true
  disable_hugetlb_controller = true
  stats_collect_period = 3600
  cni = {bin_dir = "$(cni_dir)", conf_dir = "$PWD/cni"}
TOML
  cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: $PWD/pki/ca.crt}}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
maxPods: 240
resolvConf: ""
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
localStorageCapacityIsolation: false
volumeStatsAggPeriod: -1s
makeIPTablesUtilChains: false
YAML
}

import_busybox() {
  local applet busybox root=busybox/root
  busybox=$(command -v busybox)
  mkdir -p $root/{bin,tmp} && chmod 1777 $root/tmp
  cp "$busybox" $root/bin/
  # The busybox on the PATH need not be a static one.
  { ldd "$busybox" 2>/dev/null || true; } | { grep -o '/[^ ]*' || true; } | xargs -r cp --parents -t $root
  for applet in $(busybox --list); do [ "$applet" = busybox ] || ln -s busybox "$root/bin/$applet"; done
  pack_layer $root busybox/layer.tar
  pack_image podplumb.test/pause:1 '{"Env":["PATH=/bin"],"Cmd":["sleep","2147483647"]}' busybox layer.tar | import_image
  pack_image podplumb.test/busybox:1 '{"Env":["PATH=/bin"],"Cmd":["sh"]}' busybox layer.tar | import_image
}

import_image() { ctr -n k8s.io images import -; }

daemon() { GOGC=300 "$@" >"$1.log" 2>&1 & }

start_api_server() {
  daemon etcd --data-dir /run/etcd --heartbeat-interval 500 --election-timeout 2500
  daemon kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$NODE_IP --allow-privileged \
    --service-cluster-ip-range=$SERVICE_CIDRS --authorization-mode=Node,RBAC \
    --enable-admission-plugins="NodeRestriction,OwnerReferencesPermissionEnforcement${K8S_ADMISSION:+,$K8S_ADMISSION}" \
    --client-ca-file=pki/ca.crt --tls-cert-file=pki/apiserver.crt --tls-private-key-file=pki/apiserver.key \
    --kubelet-client-certificate=pki/apiserver-kubelet-client.crt --kubelet-client-key=pki/apiserver-kubelet-client.key \
    --kubelet-preferred-address-types=InternalIP --service-account-issuer=https://kubernetes.default.svc \
    --service-account-key-file=pki/sa.pub --service-account-signing-key-file=pki/sa.key --enable-priority-and-fairness=false
}

start_the_rest() {
  local client=(--kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 --kube-api-qps=200 --kube-api-burst=400)
  daemon kubelet --config=kubelet.yaml --kubeconfig=kubelet.conf --node-ip=$NODE_IP,$NODE_IP6 --volume-plugin-dir=/run/flex \
    --housekeeping-interval=1m
  # A node that is merely slow must keep its pods.
  daemon kube-controller-manager "${client[@]}" --root-ca-file=pki/ca.crt --service-account-private-key-file=pki/sa.key \
    --cluster-signing-cert-file=pki/ca.crt --cluster-signing-key-file=pki/ca.key --node-monitor-grace-period=1h \
    --controllers='*,-attachdetach,-persistentvolume-binder,-persistentvolume-expander,-horizontalpodautoscaling'
  daemon kube-scheduler "${client[@]}"
  until_ok 90 node_is_registered
  daemon kube-proxy --kubeconfig="$KUBECONFIG" --cluster-cidr=$POD_CIDR,$POD_CIDR6 --oom-score-adj=0 --iptables-sync-period=5m \
    --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
  kubectl create clusterrolebinding kubelet-api --clusterrole=system:kubelet-api-admin --user=kube-apiserver-kubelet-client
  until_ok 90 kubectl wait --for=condition=Ready node/node --timeout=30s
  until_ok 60 kubectl get serviceaccount default
}

node_is_registered() { kubectl get --raw /api/v1/nodes/node; }

# PID 1 of the node. When it dies the kernel ends every process in the cluster.
run_node() {
  export KUBECONFIG=$PWD/super-admin.conf KUBECACHEDIR=$PWD/kubectl-cache
  isolate_mounts
  isolate_network
  write_credentials
  write_config
  start_api_server
  daemon containerd --config containerd.toml
  until_ok 60 ctr version
  import_busybox
  until_ok 180 kubectl get --raw /readyz
  start_the_rest
  touch ready
  wait
}
