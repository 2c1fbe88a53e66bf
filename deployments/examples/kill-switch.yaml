# Let nothing leave but through the VPN, or to its server. When the tunnel is
# down the app is cut off, and its packets do not fall back to the pod's uplink.
apiVersion: podplumb.io/v1
kind: NetProfile
metadata:
  name: kill-switch
spec:
  # The VPN client makes its own link and routes.
  netAdmin: [vpn]
  # Some clients flush the firewall when they start. The agent puts the rules back.
  reconcile: true
  filter:
    egress:
      default: drop
      # Replies meet the rules too, or a connection from outside would be a way out.
      replies: judge
      rules:
        - {name: tunnel, action: accept, out: [wg0, "tun*"]}
        - name: vpn-server
          action: accept
          to: [203.0.113.1, "2001:db8:113::1"]
          proto: [udp]
          ports: [51820]
---
apiVersion: v1
kind: Pod
metadata:
  name: kill-switch
  annotations:
    podplumb.io/profile: kill-switch
spec:
  containers:
    - name: app
      image: example.com/app:1.0
    - name: vpn
      image: example.com/vpn-client:1.0
