apiVersion: v2
name: podplumb
description: Sysctls, NAT, routes and firewalls inside pods, from an annotation
type: application
version: 0.1.0
kubeVersion: ">=1.29.0-0"
home: https://github.com/podplumb/podplumb
annotations:
  licenses: Apache-2.0
