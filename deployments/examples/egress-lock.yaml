# Let the pod reach DNS and a list of destinations, and nothing else. The lock
# holds from before its first init container. Replies pass, so probes and
# inbound requests work as before.
apiVersion: podplumb.io/v1
kind: NetProfile
metadata:
  name: egress-lock
spec:
  filter:
    egress:
      # For both families: IPv6 is no way round a list of IPv4 addresses.
      default: reject
      rules:
        # The servers in the pod's /etc/resolv.conf.
        - {name: dns, action: accept, to: [$nameservers], proto: [udp, tcp], ports: [53]}
        - name: partner-api
          action: accept
          to: [203.0.113.0/28, "2001:db8:113::/123"]
          proto: [tcp]
          ports: [443]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: egress-lock
spec:
  selector:
    matchLabels: {app: egress-lock}
  template:
    metadata:
      labels: {app: egress-lock}
      # On the pod template, not on the Deployment.
      annotations:
        podplumb.io/profile: egress-lock
    spec:
      initContainers:
        - name: migrate
          image: example.com/migrate:1.0
      containers:
        - name: app
          image: example.com/app:1.0
          readinessProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 2
