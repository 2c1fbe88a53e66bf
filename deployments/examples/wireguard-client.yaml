# Send all but the cluster's traffic through WireGuard, and let nothing leak.
# The vpn container makes wg0. Give it "Table = off" and "FwMark = 51820".
apiVersion: podplumb.io/v1
kind: NetProfile
metadata:
  name: wireguard-client
spec:
  netAdmin: [vpn]
  filter:
    egress:
      default: drop
      replies: judge
      # Only the server's name and the cluster's can be looked up on port 53. For
      # others, use DNS over TLS through the tunnel, or "lookups: any", which leaks names.
      rules:
        - {name: tunnel, action: accept, out: [wg0]}
        - {name: server, action: accept, hosts: [vpn.example.com], proto: [udp], ports: [51820]}
        # Put your cluster's pod and Service ranges here, and in the routes.
        - {name: cluster, action: accept, to: [10.96.0.0/16, 10.244.0.0/16, "fd00:96::/112", "fd00:244::/48"]}
  routes:
    - {to: 0.0.0.0/0, dev: wg0, table: 51820}
    - {to: "::/0", dev: wg0, table: 51820}
    - {to: $nameservers, via: $gateway}
    - {to: 10.96.0.0/16, via: $gateway}
    - {to: 10.244.0.0/16, via: $gateway}
    - {to: "fd00:96::/112", via: $gateway}
    - {to: "fd00:244::/48", via: $gateway}
  routeRules:
    - {table: main, suppressPrefixLength: 0}
    - {not: true, mark: 51820, table: 51820}
  # These get the server's packets past reverse-path filtering.
  sysctls:
    - {name: net.ipv4.conf.all.src_valid_mark, value: "1"}
  marks:
    outbound:
      - {mark: [51820], save: true}
    inbound:
      - {connMark: [51820], restore: true}
---
apiVersion: v1
kind: Pod
metadata:
  name: wireguard-client
  annotations:
    podplumb.io/profile: wireguard-client
spec:
  containers:
    - name: app
      image: example.com/app:1.0
    - name: vpn
      image: example.com/wireguard:1.0
