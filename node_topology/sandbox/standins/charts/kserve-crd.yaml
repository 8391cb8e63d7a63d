{{- include "crds" (dict "api" "serving.kserve.io/v1beta1" "kinds" (list "InferenceService")) }}
{{- include "crds" (dict "api" "serving.kserve.io/v1alpha1" "kinds" (list "ServingRuntime")
  "clusterWide" (list "ClusterServingRuntime" "ClusterStorageContainer")) }}
