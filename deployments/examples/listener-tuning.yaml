# Tune a busy server's sockets. The values are the pod's own: the node and its
# other pods keep theirs.
apiVersion: podplumb.io/v1
kind: NetProfile
metadata:
  name: keepalives
spec:
  # Kubernetes counts these keys as safe, so they go into the pod's
  # securityContext. That takes no container, and passes Pod Security "restricted".
  sysctls:
    - {name: net.ipv4.ip_local_port_range, value: "10240 65000"}
    - {name: net.ipv4.tcp_keepalive_time, value: "120"}
    - {name: net.ipv4.tcp_keepalive_intvl, value: "15"}
    - {name: net.ipv4.tcp_keepalive_probes, value: "4"}
---
apiVersion: podplumb.io/v1
kind: NetProfile
metadata:
  name: long-backlog
spec:
  # This key is not on the safe list. A privileged init container writes it and exits.
  sysctls:
    - {name: net.core.somaxconn, value: "16384"}
---
apiVersion: v1
kind: Pod
metadata:
  name: listener-tuning
  annotations:
    podplumb.io/profile: keepalives, long-backlog
spec:
  containers:
    - name: app
      image: example.com/app:1.0
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
