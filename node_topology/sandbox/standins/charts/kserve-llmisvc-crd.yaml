{{- include "crds" (dict "api" "serving.kserve.io/v1alpha2"
  "kinds" (list "LLMInferenceService" "LLMInferenceServiceConfig")) }}
