# Let the pod reach DNS and public addresses, but no pod, Service, node or
# metadata service.
apiVersion: podplumb.io/v1
kind: NetProfile
metadata:
  name: sandbox
spec:
  filter:
    egress:
      default: reject
      rules:
        - {name: dns, action: accept, to: [$nameservers], proto: [udp, tcp], ports: [53]}
        # Add your cluster's ranges and its other nodes, if their addresses are public.
        - {name: cluster, action: reject, to: [$hostIP, $subnet]}
        - name: private
          action: reject
          to: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16, 224.0.0.0/3]
        - {name: internet, action: accept, to: [0.0.0.0/0, "2000::/3"]}
---
apiVersion: v1
kind: Pod
metadata:
  name: sandbox
  annotations:
    podplumb.io/profile: sandbox
spec:
  containers:
    - name: app
      image: example.com/app:1.0
