# Each stand-in chart's default values: those of the real chart that bear on placement.
cert-manager:
  global: {}
  crds: {enabled: false, keep: true}
  <<: &cert-manager-part
    replicaCount: 1
    nodeSelector: &linux {kubernetes.io/os: linux}
    podDisruptionBudget: {enabled: false}
  webhook: *cert-manager-part
  cainjector: *cert-manager-part
  startupapicheck: {enabled: true, nodeSelector: *linux}
metallb:
  controller: {}
  speaker: {}
cloudnative-pg:
  crds: {create: true}
  replicaCount: 1
plugin-barman-cloud:
  replicaCount: 1
gateway-crds-helm:
  crds:
    gatewayAPI: {enabled: false, channel: experimental}
    envoyGateway: {enabled: false}
gateway-helm:
  podDisruptionBudget: {}
  certgen: {job: {}}
  deployment:
    replicas: 1
    pod: {}
    envoyGateway:
      resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1024Mi}}
ai-gateway-helm:
  controller: {replicaCount: 1}
kserve-resources:
  kserve:
    controller:
      resources: &kserve {requests: {cpu: 100m, memory: 300Mi}, limits: {cpu: 100m, memory: 300Mi}}
      rbacProxy: {resources: *kserve}
    storage:
      resources: {requests: {cpu: 100m, memory: 100Mi}, limits: {cpu: "1", memory: 1Gi}}
kserve-llmisvc-resources:
  kserve:
    llmisvc:
      createGIECRDs: true
      controller:
        replicas: 1
        strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
        resources: *kserve
kserve-runtime-configs:
  kserve:
    llmisvcConfigs: {enabled: false}
lws:
  replicaCount: 1
  resources: {requests: {cpu: 1, memory: 1Gi}}
kube-prometheus-stack:
  prometheusOperator: {}
  prometheus: {prometheusSpec: &server {replicas: 1, podAntiAffinity: soft}}
  alertmanager: {alertmanagerSpec: *server}
  kube-state-metrics: {}
  grafana: {}
keda:
  crds: {}
  operator: {replicaCount: 1}
  metricsServer: {replicaCount: 1}
  topologySpreadConstraints: {}
  upgradeStrategy: {}
  resources:
    operator: &keda {requests: {cpu: 100m, memory: 100Mi}, limits: {cpu: 1, memory: 1000Mi}}
    metricServer: *keda
