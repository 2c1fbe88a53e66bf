# Answer on the interface that a request came in on. With one routing table,
# replies to a second network's far clients would leave by the default route.
apiVersion: podplumb.io/v1
kind: NetProfile
metadata:
  name: second-network
spec:
  # The routes wait for net1 if it is attached late. Without the agent, a missing link fails the pod.
  reconcile: true
  # A table of its own for net1: its subnets, then its routers.
  routes:
    - {to: 192.0.2.0/24, dev: net1, table: 100}
    - {to: "2001:db8:2::/64", dev: net1, table: 100}
    - {to: 0.0.0.0/0, via: 192.0.2.1, dev: net1, table: 100}
    - {to: "::/0", via: "2001:db8:2::1", dev: net1, table: 100}
  # Whatever is sent from net1's addresses uses that table.
  routeRules:
    - {from: [192.0.2.0/24, "2001:db8:2::/64"], table: 100}
---
apiVersion: v1
kind: Pod
metadata:
  name: second-network
  annotations:
    podplumb.io/profile: second-network
    # Multus attaches this network as net1.
    k8s.v1.cni.cncf.io/networks: storage
spec:
  containers:
    - name: app
      image: example.com/app:1.0
