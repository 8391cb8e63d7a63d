{{/*
Shared by the stand-in charts. Each chart passes on only the values that its real counterpart reads.

workload: root, name, labels, image, and optionally kind, hook, replicas, strategy, annotations (of the
pod), resources, containers (further ones) and pod (placement fields, under their pod spec names).
*/}}
{{- define "workload" }}
{{- $kind := .kind | default "Deployment" }}
{{- $first := dict "name" "main" "image" .image "resources" (.resources | default dict) }}
{{- $pod := dict "containers" (concat (list $first) (.containers | default list)) }}
{{- range $key, $value := .pod }}{{ if $value }}{{ $_ := set $pod $key $value }}{{ end }}{{ end }}
{{- if eq $kind "Job" }}{{ $_ := set $pod "restartPolicy" "Never" }}{{ end }}
---
apiVersion: {{ eq $kind "Job" | ternary "batch/v1" "apps/v1" }}
kind: {{ $kind }}
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace }}
  labels: {{ toJson .labels }}
  {{- with .hook }}
  annotations:
    helm.sh/hook: {{ . }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  {{- end }}
spec:
  {{- if ne $kind "Job" }}
  selector:
    matchLabels: {{ toJson .labels }}
  {{- end }}
  {{- if hasKey . "replicas" }}
  replicas: {{ .replicas }}
  {{- end }}
  {{- with .strategy }}
  strategy: {{ toJson . }}
  {{- end }}
  template:
    metadata:
      labels: {{ toJson .labels }}
      {{- with .annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec: {{- toYaml $pod | nindent 6 }}
{{- end }}

{{/* budget: root, name, labels, and limits (minAvailable or maxUnavailable). */}}
{{- define "budget" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace }}
spec:
  selector:
    matchLabels: {{ toJson .labels }}
  {{- if .limits.maxUnavailable }}
  maxUnavailable: {{ .limits.maxUnavailable }}
  {{- else }}
  minAvailable: {{ .limits.minAvailable | default 1 }}
  {{- end }}
{{- end }}

{{/* crds, with no schema: api (group/version), kinds, and optionally clusterWide (kinds), keep, annotations. */}}
{{- define "crds" }}
{{- $group := dir .api }}
{{- $annotations := deepCopy (.annotations | default dict) }}
{{- if .keep }}{{ $_ := set $annotations "helm.sh/resource-policy" "keep" }}{{ end }}
{{- if hasSuffix ".k8s.io" $group }}
{{- $_ := set $annotations "api-approved.kubernetes.io" "unapproved, a stand-in" }}
{{- end }}
{{- range concat (.kinds | default list) (.clusterWide | default list) }}
{{- $plural := printf "%ss" (lower .) }}
{{- $plural = regexReplaceAll "sss$" (regexReplaceAll "([^a])ys$" $plural "${1}ies") "sses" }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $plural }}.{{ $group }}
  annotations: {{ toJson $annotations }}
spec:
  group: {{ $group }}
  names: {kind: {{ . }}, plural: {{ $plural }}}
  scope: {{ has . ($.clusterWide | default list) | ternary "Cluster" "Namespaced" }}
  versions:
    - name: {{ base $.api }}
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
{{- end }}
{{- end }}
