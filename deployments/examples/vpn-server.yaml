# Route the clients of a VPN server. They reach the outside with the pod's
# address, and the cluster with their own.
apiVersion: podplumb.io/v1
kind: NetProfile
metadata:
  name: vpn-server
spec:
  # Only this container may change the pod's network.
  netAdmin: [vpn]
  # Each family that the pod has.
  forwarding: true
  # The link and /dev/net/tun are there when the server starts.
  links:
    - {name: tun0, type: tun, mtu: 1420, addresses: [10.8.0.1/24, "fd00:8::1/64"]}
  snat:
    # Put your cluster's pod ranges here. They need a route back to the clients.
    - {name: to-cluster, action: skip, to: [10.244.0.0/16, "fd00:244::/48"]}
    - {name: clients, action: masquerade, from: [10.8.0.0/24, "fd00:8::/64"], out: [$uplink]}
  # Keep TCP segments small enough for the tunnel, in both directions.
  mss:
    - {clamp: 1360, in: [tun0]}
    - {clamp: 1360, out: [tun0]}
---
apiVersion: v1
kind: Pod
metadata:
  name: vpn-server
  annotations:
    podplumb.io/profile: vpn-server
spec:
  containers:
    - name: vpn
      image: example.com/vpn-server:1.0
      ports:
        - {containerPort: 1194, protocol: UDP}
    - name: exporter
      image: example.com/exporter:1.0
