{{- with .Values.crds.gatewayAPI }}{{ if .enabled }}
{{- include "crds" (dict "api" "gateway.networking.k8s.io/v1"
  "kinds" (list "Gateway" "HTTPRoute" "ReferenceGrant") "clusterWide" (list "GatewayClass")
  "annotations" (dict "gateway.networking.k8s.io/bundle-version" "v1.6.1" "gateway.networking.k8s.io/channel" .channel)) }}
{{- end }}{{ end }}

{{- if .Values.crds.envoyGateway.enabled }}
{{- include "crds" (dict "api" "gateway.envoyproxy.io/v1alpha1"
  "kinds" (list "Backend" "BackendTrafficPolicy" "ClientTrafficPolicy" "EnvoyPatchPolicy" "EnvoyProxy" "HTTPRouteFilter" "SecurityPolicy")) }}
{{- end }}
