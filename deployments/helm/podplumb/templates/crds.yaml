{{- /*
Helm never upgrades what is in a chart's crds directory, so these are templates.
Deleting a CRD would delete every profile, so they outlive the release.
All installs share them: a release leaves alone those that are not its own.
*/}}
{{- if .Values.crds }}
{{- range $path, $_ := .Files.Glob "generated/*.yaml" }}
  {{- $crd := $.Files.Get $path | fromYaml }}
  {{- $live := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
  {{- $owner := list (dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $live) (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) }}
  {{- if or (not $live) (deepEqual $owner (list $.Release.Namespace $.Release.Name)) }}
    {{- $_ := merge $crd.metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
---
{{ toYaml $crd }}
  {{- end }}
{{- end }}
{{- end }}
