apiVersion: podplumb.io/v1
kind: NetProfile
metadata: {name: runner, namespace: shop}
spec:
  filter:
    egress: {mode: audit, default: reject}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: runner, namespace: shop}
spec:
  selector:
    matchLabels: {app: runner}
  template:
    metadata:
      labels: {app: runner}
      annotations: {podplumb.io/profile: runner}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: app
          image: podplumb.test/app:1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
