{{- $identity := dict "app" .Release.Name "app.kubernetes.io/name" "podplumb" }}
{{- $rule := .Values.prometheusRule | default dict }}
{{- if $rule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge dict ($rule.labels | default dict) $identity | toJson }}
spec: {{ .Files.Get "files/alerts.yaml" | fromYaml | toJson }}
{{- end }}
{{- $dashboard := .Values.grafanaDashboard | default dict }}
{{- if $dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ print .Release.Name "-dashboard" | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge dict ($dashboard.labels | default dict) (dict "grafana_dashboard" "1") $identity | toJson }}
data:
  podplumb.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
