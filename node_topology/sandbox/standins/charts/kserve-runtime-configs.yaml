{{- if .Values.kserve.llmisvcConfigs.enabled }}
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceServiceConfig
metadata:
  name: kserve-config-llm-template
  namespace: {{ .Release.Namespace }}
spec: {}
{{- end }}
