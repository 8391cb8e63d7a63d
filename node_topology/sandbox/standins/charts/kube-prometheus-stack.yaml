{{- include "crds" (dict "api" "monitoring.coreos.com/v1" "kinds" (list "PodMonitor" "PrometheusRule") "keep" true) }}

{{- /* The real chart leaves the two StatefulSets to its operator. A template cannot use a CRD that it brings itself. */}}
{{- $parts := dict "kube-prometheus-stack-prometheus-operator" .Values.prometheusOperator "grafana" .Values.grafana
  "kube-state-metrics" (index .Values "kube-state-metrics") "prometheus" .Values.prometheus.prometheusSpec
  "alertmanager" .Values.alertmanager.alertmanagerSpec }}
{{- range $app, $values := $parts }}
{{- include "workload" (dict "root" $ "name" (printf "%s-%s" $.Release.Name (trimPrefix "kube-prometheus-stack-" $app))
  "kind" (hasKey $values "podAntiAffinity" | ternary "StatefulSet" "Deployment") "image" $app
  "labels" (dict "app.kubernetes.io/name" $app "app.kubernetes.io/instance" $.Release.Name)
  "replicas" ($values.replicas | default 1) "resources" $values.resources
  "pod" (pick $values "affinity" "tolerations" "nodeSelector" "topologySpreadConstraints" "priorityClassName")) }}
{{- end }}
