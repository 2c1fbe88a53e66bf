# Send the pod's TCP through a proxy beside the app, as a service mesh does. The
# proxy learns where a connection was going from the SO_ORIGINAL_DST socket option.
apiVersion: podplumb.io/v1
kind: NetProfile
metadata:
  name: transparent-proxy
spec:
  dnat:
    outbound:
      # The proxy's own connections go straight out, or they would loop.
      - {name: proxy-itself, action: skip, uid: [1337]}
      - {name: within-the-pod, action: skip, toLocal: true}
      - {name: databases, action: skip, proto: [tcp], ports: [3306, 5432]}
      - {name: outbound, action: redirect, proto: [tcp], target: "15001"}
    inbound:
      - {name: metrics, action: skip, proto: [tcp], ports: [15090]}
      - {name: inbound, action: redirect, proto: [tcp], target: "15006"}
---
apiVersion: v1
kind: Pod
metadata:
  name: transparent-proxy
  annotations:
    podplumb.io/profile: transparent-proxy
spec:
  containers:
    - name: app
      image: example.com/app:1.0
      # Any user but the proxy's.
      securityContext: {runAsUser: 1000}
    - name: proxy
      image: example.com/proxy:1.0
      securityContext: {runAsUser: 1337}
