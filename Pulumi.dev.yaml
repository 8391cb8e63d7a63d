# An example that runs in the sandbox. For a real cluster, change the domain and the addresses.
config:
  node-topology:node_topology_enabled: true
  node-topology:domain: ai.example.com
  node-topology:metallb:
    addresses: [192.0.2.240-192.0.2.250]
  node-topology:keycloak: {admin_console: false}
  node-topology:gateways: {model_hosts: false}
  node-topology:models:
    - name: qwen
      kind: LLMInferenceService
      model: Qwen/Qwen2.5-0.5B-Instruct
      cpu: 8
      memory: 16Gi
    - name: smollm
      kind: InferenceService
      model: HuggingFaceTB/SmolLM2-360M-Instruct
      cpu: 4
      memory: 8Gi
