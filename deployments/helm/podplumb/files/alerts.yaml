groups:
  - name: podplumb
    rules:
      # A certificate of 30 days is renewed with 10 left.
      - alert: PodplumbCertificateNotRenewed
        expr: min by (certificate) (podplumb_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
      - alert: PodplumbCertificateErrors
        expr: increase(podplumb_certificate_errors_total[10m]) > 0
        for: 30m
      - alert: PodplumbAdmissionErrors
        expr: sum(rate(podplumb_admission_requests_total{outcome=~"error|shed"}[5m])) > 0
        for: 10m
      # Something in a pod keeps undoing its rules.
      - alert: PodplumbDrift
        expr: sum by (pod_namespace) (increase(podplumb_agent_repairs_total[15m])) > 10
      - alert: PodplumbAgentsFailing
        expr: sum(podplumb_agents_failing) > 0
        for: 10m
      # A namespace that always has some pod starting is not at fault.
      - alert: PodplumbPodsNotInForce
        expr: sum by (pod_namespace, state) (podplumb_pods{state!~"InForce|Starting"}) > 0
        for: 15m
      - alert: PodplumbNamespaceClosed
        expr: sum(podplumb_namespaces_closed) > 0
        for: 5m
      # A locked app wants something that it lacks, or is looking for a way out. podplumb denied says what.
      - alert: PodplumbEgressDenied
        expr: sum by (pod_namespace, profile) (rate(podplumb_denied_packets_total{direction="egress",mode="enforce"}[5m])) > 0
        for: 15m
      # With no replica, none of the above can fire.
      - alert: PodplumbDown
        expr: absent(podplumb_agents_connected)
        for: 5m
