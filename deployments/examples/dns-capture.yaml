# Send the pod's look-ups to a DNS proxy that listens on 127.0.0.1 and ::1.
apiVersion: podplumb.io/v1
kind: NetProfile
metadata:
  name: dns-capture
spec:
  dnat:
    outbound:
      - {name: proxy-itself, action: skip, uid: [1337]}
      - {name: look-ups, action: redirect, proto: [udp, tcp], ports: [53], target: "15053"}
  # Without a zone, a look-up from a port that the proxy has just used would pass
  # for the proxy's, and go straight out.
  conntrack:
    outbound:
      - {name: proxy-queries, zone: 1, uid: [1337], ports: [53]}
    inbound:
      - {name: upstream-answers, zone: 1, sourcePorts: [53]}
---
apiVersion: v1
kind: Pod
metadata:
  name: dns-capture
  annotations:
    podplumb.io/profile: dns-capture
spec:
  containers:
    - name: app
      image: example.com/app:1.0
      securityContext: {runAsUser: 1000}
    - name: proxy
      image: example.com/dns-proxy:1.0
      securityContext: {runAsUser: 1337}
