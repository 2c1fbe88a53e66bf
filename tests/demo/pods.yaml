apiVersion: v1
kind: Pod
metadata:
  name: plain
spec:
  containers:
    - {name: app, image: "podplumb.test/app:1"}
---
apiVersion: v1
kind: Pod
metadata:
  name: plumbed
  annotations:
    podplumb.io/sysctls: net.core.somaxconn=1234
    podplumb.io/egress-deny: 198.51.100.10, 2001:db8:100::10
    podplumb.io/masquerade: 10.8.0.0/24
    podplumb.io/routes: 203.0.113.0/24 via 10.244.0.1
spec:
  containers:
    - {name: app, image: "podplumb.test/app:1"}
