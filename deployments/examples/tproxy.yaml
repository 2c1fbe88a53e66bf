# Hand inbound TCP and UDP to a proxy with their destination unchanged. The proxy
# calls the app from the client's address, on a transparent socket with the mark 1337.
apiVersion: podplumb.io/v1
kind: NetProfile
metadata:
  name: tproxy
spec:
  # Transparent sockets and marks take NET_ADMIN.
  netAdmin: [proxy]
  dnat:
    inbound:
      - {name: intercept, action: tproxy, proto: [tcp, udp], ports: [8080], target: "15006", setMark: 1337}
  # The app answers the client's address. These bring the answer back to the proxy.
  marks:
    outbound:
      - {name: proxy-to-app, mark: [1337], save: true}
      - {name: app-to-proxy, connMark: [1337], restore: true}
  routeRules:
    - {mark: 1337, table: 133}
  routes:
    - {to: 0.0.0.0/0, type: local, table: 133}
    - {to: "::/0", type: local, table: 133}
---
apiVersion: v1
kind: Pod
metadata:
  name: tproxy
  annotations:
    podplumb.io/profile: tproxy
spec:
  containers:
    - name: app
      image: example.com/app:1.0
    - name: proxy
      image: example.com/proxy:1.0
