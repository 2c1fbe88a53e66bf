# Put one host out of the app's reach. The app gets no capability, so it cannot
# lift the rule. For a single pod, this annotation does the same with no profile:
#
#   podplumb.io/egress-deny: 203.0.113.9, 2001:db8:113::9
apiVersion: podplumb.io/v1
kind: NetProfile
metadata:
  name: block-destination
spec:
  filter:
    egress:
      rules:
        # "reject" fails a connection at once, where "drop" would let it time out.
        - {name: blocked, action: reject, to: [203.0.113.9, "2001:db8:113::9"]}
---
apiVersion: v1
kind: Pod
metadata:
  name: block-destination
  annotations:
    podplumb.io/profile: block-destination
spec:
  containers:
    - name: app
      image: example.com/app:1.0
