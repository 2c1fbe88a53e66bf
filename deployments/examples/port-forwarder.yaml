# Forward a port of the pod to another host, in the kernel, and send the pod's
# own connections to an old address to a new one.
apiVersion: podplumb.io/v1
kind: NetProfile
metadata:
  name: port-forwarder
spec:
  # Edit a target and the pod follows. Running UDP flows move to the new one.
  reconcile: true
  forwarding: true
  dnat:
    # A rule covers the family of its target.
    inbound:
      - {action: dnat, toLocal: true, proto: [tcp, udp], ports: [5140], target: "203.0.113.20:514"}
      - {action: dnat, toLocal: true, proto: [tcp, udp], ports: [5140], target: "[2001:db8:113::20]:514"}
    outbound:
      - {action: dnat, to: [203.0.113.99], target: 203.0.113.20}
      - {action: dnat, to: ["2001:db8:113::99"], target: "2001:db8:113::20"}
  # The target must answer the pod, which translates back, and not the client.
  snat:
    - {name: forwarded, action: masquerade, proto: [tcp, udp], ports: [514]}
---
apiVersion: v1
kind: Pod
metadata:
  name: port-forwarder
  annotations:
    podplumb.io/profile: port-forwarder
spec:
  containers:
    - name: app
      image: example.com/app:1.0
