{{- include "crds" (dict "api" "aigateway.envoyproxy.io/v1beta1"
  "kinds" (list "AIGatewayRoute" "AIServiceBackend" "GatewayConfig")) }}
