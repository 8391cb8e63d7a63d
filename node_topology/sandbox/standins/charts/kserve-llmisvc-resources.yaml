{{- if .Values.kserve.llmisvc.createGIECRDs }}
{{- include "crds" (dict "api" "inference.networking.k8s.io/v1" "kinds" (list "InferencePool")) }}
{{- end }}

{{- with .Values.kserve.llmisvc.controller }}
{{- $name := "llmisvc-controller-manager" }}
{{- include "workload" (dict "root" $ "name" $name "image" "llmisvc-controller"
  "labels" (dict "control-plane" $name "app.kubernetes.io/name" $name "app.kubernetes.io/instance" $.Release.Name
    "app.kubernetes.io/component" "controller" "controller-tools.k8s.io" "1.0")
  "replicas" .replicas "strategy" .strategy "resources" .resources "annotations" .podAnnotations
  "pod" (pick . "affinity" "tolerations" "nodeSelector" "topologySpreadConstraints")) }}
{{- end }}
