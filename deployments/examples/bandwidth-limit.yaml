# Limit what the pod sends, except to other pods.
apiVersion: podplumb.io/v1
kind: NetProfile
metadata:
  name: bandwidth-limit
spec:
  links:
    - name: $uplink
      shape: {rate: 8mbit, except: [10.244.0.0/16, "fd00:244::/48"]}
---
apiVersion: v1
kind: Pod
metadata:
  name: bandwidth-limit
  annotations:
    podplumb.io/profile: bandwidth-limit
spec:
  containers:
    - name: app
      image: example.com/app:1.0
