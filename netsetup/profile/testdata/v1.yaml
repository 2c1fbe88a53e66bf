# A podplumb.io/v1 profile with every field. Users have stored such files, so
# add to it when a field is added, and change nothing that is here.
apiVersion: podplumb.io/v1
kind: NetProfile
metadata: {name: every-field, namespace: shop}
spec:
  firewallMode: nftables
  reconcile: true
  netAdmin: [vpn]
  firewallModeEnv:
    - {name: IPTABLES_BACKEND, values: {nftables: nft, iptables: legacy}}
  sysctls:
    - {name: net.core.somaxconn, value: "4096"}
    - {name: net.ipv6.conf.all.disable_ipv6, value: "0", optional: true}
  forwarding: [ipv4, ipv6]
  filter:
    egress:
      default: reject
      replies: judge
      rules:
        - {name: dns, action: accept, to: [$nameservers], proto: [udp, tcp], ports: [53]}
        - {action: accept, to: [10.0.0.0/8, "fd00::/8"], not: {to: [10.9.0.0/16]}}
        - {action: accept, gid: [100-200], sourcePorts: [68], mark: [0x10/0xf0], toLocal: false}
    ingress:
      probes: false
      rules:
        - {action: accept, proto: [ipip], from: [10.4.0.1, 10.4.0.2]}
        - {action: drop, icmpType: [echo-request, 13]}
    forward:
      default: drop
      rules:
        - {action: accept, in: ["tun*"], out: [$uplink], state: [new, established], ipsec: true}
  snat:
    - {action: skip, to: [10.244.0.0/16]}
    - {action: masquerade, from: [10.8.0.0/24], out: [$uplink]}
    - {action: snat, target: $podIP}
  dnat:
    inbound:
      - {action: dnat, proto: [tcp], ports: [8080], target: "[fd00::5]:80"}
    outbound:
      - {action: skip, uid: [1337]}
      - {action: redirect, proto: [tcp], ports: ["80", "8000-8100"], target: "15001"}
  marks:
    inbound:
      - {set: "0x1107/0x1107", in: ["tun*"]}
    outbound:
      - {name: vpn, set: 7}
  mss:
    - {clamp: pmtu, out: [tun0]}
    - {clamp: 1300}
  links:
    - {name: tun0, type: tun, owner: 1000, mtu: 1420, addresses: [10.8.0.1/24], resource: example.com/tun}
    - {name: vx0, type: vxlan, vni: 42, port: 8472, remote: 10.4.0.1, local: $podIP, dev: $uplink}
  routes:
    - {to: 0.0.0.0/0, via: $gateway, dev: $uplink, table: 100, src: $podIP, metric: 5, onlink: true}
  routeRules:
    - {mark: "0x1107", table: 100, priority: 1000}
    - {from: $subnet, to: [10.0.0.0/8], in: net1, out: net2, table: main}
