# shellcheck shell=bash
# What runs on the first node alone. The working directory is the cluster's.

kubeadm_phase() { # PHASE NAME FLAG...
  kubeadm init phase "$@" --cert-dir "$PWD/pki" --kubernetes-version "$(kubeadm version -o short)"
}

write_kubeconfig() { # USER
  kubeadm_phase kubeconfig "$1" --apiserver-advertise-address "$API_IP" --kubeconfig-dir "$PWD"
}

write_credentials() {
  kubeadm_phase certs ca
  kubeadm_phase certs apiserver --apiserver-advertise-address "$API_IP" --service-cidr "$SERVICE_CIDRS"
  kubeadm_phase certs apiserver-kubelet-client
  kubeadm init phase certs sa --cert-dir "$PWD/pki"
  write_kubeconfig super-admin
}

start_api_server() {
  daemon etcd --data-dir /run/etcd --heartbeat-interval 500 --election-timeout 2500
  daemon kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address="$API_IP" --allow-privileged \
    --service-cluster-ip-range="$SERVICE_CIDRS" --authorization-mode=Node,RBAC \
    --enable-admission-plugins="NodeRestriction,OwnerReferencesPermissionEnforcement${K8S_ADMISSION:+,$K8S_ADMISSION}" \
    --client-ca-file=pki/ca.crt --tls-cert-file=pki/apiserver.crt --tls-private-key-file=pki/apiserver.key \
    --kubelet-client-certificate=pki/apiserver-kubelet-client.crt --kubelet-client-key=pki/apiserver-kubelet-client.key \
    --kubelet-preferred-address-types=InternalIP --service-account-issuer=https://kubernetes.default.svc \
    --service-account-key-file=pki/sa.pub --service-account-signing-key-file=pki/sa.key --enable-priority-and-fairness=false
}

start_controllers() {
  local client=(--kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 --kube-api-qps=200 --kube-api-burst=400)
  # A node that is merely slow must keep its pods.
  daemon kube-controller-manager "${client[@]}" --root-ca-file=pki/ca.crt --service-account-private-key-file=pki/sa.key \
    --cluster-signing-cert-file=pki/ca.crt --cluster-signing-key-file=pki/ca.key --node-monitor-grace-period=1h \
    --controllers='*,-attachdetach,-persistentvolume-binder,-persistentvolume-expander,-horizontalpodautoscaling'
  daemon kube-scheduler "${client[@]}"
  kubectl create clusterrolebinding kubelet-api --clusterrole=system:kubelet-api-admin --user=kube-apiserver-kubelet-client
}

# Pods reach CoreDNS through the usual Service, so kube-proxy translates their queries. Outside the cluster's
# domain it knows only example.com, from the file hosts, and .test, if a test serves that.
start_dns() {
  touch hosts
  cat >Corefile <<CONFIG
. {
  bind $DNS_SERVER_IP
  errors
  kubernetes cluster.local in-addr.arpa ip6.arpa {
    kubeconfig $KUBECONFIG kubernetes-super-admin@kubernetes
  }
}
example.com {
  bind $DNS_SERVER_IP
  hosts $PWD/hosts {
    reload 1s
  }
}
test {
  bind $DNS_SERVER_IP
  forward . $DNS_SERVER_IP:5353 {
    max_fails 0
  }
}
CONFIG
  daemon coredns -conf Corefile
  kubectl create --namespace kube-system --validate=false -f - <<YAML
apiVersion: v1
kind: Service
metadata: {name: kube-dns}
spec:
  clusterIP: $DNS_SERVICE_IP
  ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53, protocol: TCP}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: kube-dns, labels: {kubernetes.io/service-name: kube-dns}}
addressType: IPv4
endpoints: [{addresses: [$DNS_SERVER_IP]}]
ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53, protocol: TCP}]
YAML
}
