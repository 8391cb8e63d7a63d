{{- include "crds" (dict "api" "metallb.io/v1beta1" "kinds" (list "IPAddressPool" "L2Advertisement")) }}

{{- range $part, $values := pick .Values "controller" "speaker" }}
{{- $pod := pick $values "affinity" "tolerations" "priorityClassName" }}
{{- $_ := set $pod "nodeSelector" (merge (dict "kubernetes.io/os" "linux") ($values.nodeSelector | default dict)) }}
{{- $labels := dict "app.kubernetes.io/name" "metallb" "app.kubernetes.io/instance" $.Release.Name
  "app.kubernetes.io/component" $part }}
{{- $workload := dict "root" $ "name" (printf "%s-%s" $.Release.Name $part) "labels" $labels
  "image" (printf "metallb-%s" $part) "resources" $values.resources "annotations" $values.podAnnotations "pod" $pod }}
{{- if eq $part "speaker" }}
{{- $own := list
  (dict "key" "node-role.kubernetes.io/master" "operator" "Exists" "effect" "NoSchedule")
  (dict "key" "node-role.kubernetes.io/control-plane" "operator" "Exists" "effect" "NoSchedule") }}
{{- $_ := set $pod "tolerations" (concat $own ($values.tolerations | default list)) }}
{{- $_ := set $pod "hostNetwork" true }}
{{- include "workload" (set $workload "kind" "DaemonSet") }}
{{- else }}
{{- include "workload" (set $workload "strategy" $values.strategy) }}
{{- end }}
{{- end }}
