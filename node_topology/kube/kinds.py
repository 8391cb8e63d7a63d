"""The kinds that we read and write, and their API paths."""

from typing import NamedTuple

_BUILT_IN = (
    "admissionregistration", "apiextensions", "apiregistration", "authorization", "discovery", "node",
    "rbac.authorization", "resource", "scheduling", "storage",
)  # fmt: skip


class Kind(NamedTuple):
    api_version: str
    name: str
    plural: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def qualified(self) -> str:
        """`apiVersion:Kind`, as in the type of a Pulumi resource."""
        return f"{self.api_version}:{self.name}"

    @property
    def custom(self) -> bool:
        """Whether a CRD has to bring it."""
        return "." in self.group and self.group.removesuffix(".k8s.io") not in _BUILT_IN

    def path(self, namespace: str = "", name: str = "") -> str:
        parts = ["apis" if self.group else "api", self.api_version]
        parts += ["namespaces", namespace] if namespace else []
        return "/" + "/".join([*parts, self.plural, *([name] if name else [])])


API_SERVICE = Kind("apiregistration.k8s.io/v1", "APIService", "apiservices")
NODE = Kind("v1", "Node", "nodes")
POD = Kind("v1", "Pod", "pods")
SECRET = Kind("v1", "Secret", "secrets")
SERVICE = Kind("v1", "Service", "services")
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes")
STORAGE_CLASS = Kind("storage.k8s.io/v1", "StorageClass", "storageclasses")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets")
JOB = Kind("batch/v1", "Job", "jobs")
BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
AUTOSCALER = Kind("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
NAMESPACE = Kind("v1", "Namespace", "namespaces")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
REPLICATION_CONTROLLER = Kind("v1", "ReplicationController", "replicationcontrollers")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
EVENT = Kind("v1", "Event", "events")
LIMIT_RANGE = Kind("v1", "LimitRange", "limitranges")
QUOTA = Kind("v1", "ResourceQuota", "resourcequotas")
REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets")
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets")
CSI_NODE = Kind("storage.k8s.io/v1", "CSINode", "csinodes")
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses")
RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses")
DEVICE_CLASS = Kind("resource.k8s.io/v1", "DeviceClass", "deviceclasses")
RESOURCE_SLICE = Kind("resource.k8s.io/v1", "ResourceSlice", "resourceslices")
CLUSTER_ROLE = Kind("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles")
CLUSTER_ROLE_BINDING = Kind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings")
VALIDATING_WEBHOOK = Kind(
    "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"
)
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
ACCESS_REVIEW = Kind("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews")

ISSUER = Kind("cert-manager.io/v1", "Issuer", "issuers")
CLUSTER_ISSUER = Kind("cert-manager.io/v1", "ClusterIssuer", "clusterissuers")
CERTIFICATE = Kind("cert-manager.io/v1", "Certificate", "certificates")
ADDRESS_POOL = Kind("metallb.io/v1beta1", "IPAddressPool", "ipaddresspools")
DATABASE = Kind("postgresql.cnpg.io/v1", "Cluster", "clusters")
BACKUP = Kind("postgresql.cnpg.io/v1", "Backup", "backups")
SCHEDULED_BACKUP = Kind("postgresql.cnpg.io/v1", "ScheduledBackup", "scheduledbackups")
OBJECT_STORE = Kind("barmancloud.cnpg.io/v1", "ObjectStore", "objectstores")
PROMETHEUS = Kind("monitoring.coreos.com/v1", "Prometheus", "prometheuses")
ALERTMANAGER = Kind("monitoring.coreos.com/v1", "Alertmanager", "alertmanagers")
GATEWAY_CLASS = Kind("gateway.networking.k8s.io/v1", "GatewayClass", "gatewayclasses")
GATEWAY = Kind("gateway.networking.k8s.io/v1", "Gateway", "gateways")
HTTP_ROUTE = Kind("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes")
ENVOY_PROXY = Kind("gateway.envoyproxy.io/v1alpha1", "EnvoyProxy", "envoyproxies")
SECURITY_POLICY = Kind("gateway.envoyproxy.io/v1alpha1", "SecurityPolicy", "securitypolicies")
CLIENT_POLICY = Kind("gateway.envoyproxy.io/v1alpha1", "ClientTrafficPolicy", "clienttrafficpolicies")
BACKEND_POLICY = Kind("gateway.envoyproxy.io/v1alpha1", "BackendTrafficPolicy", "backendtrafficpolicies")
AI_ROUTE = Kind("aigateway.envoyproxy.io/v1beta1", "AIGatewayRoute", "aigatewayroutes")
AI_BACKEND = Kind("aigateway.envoyproxy.io/v1beta1", "AIServiceBackend", "aiservicebackends")
INFERENCE_SERVICE = Kind("serving.kserve.io/v1beta1", "InferenceService", "inferenceservices")
STORAGE_CONTAINER = Kind("serving.kserve.io/v1alpha1", "ClusterStorageContainer", "clusterstoragecontainers")
LLM_SERVICE = Kind("serving.kserve.io/v1alpha2", "LLMInferenceService", "llminferenceservices")
INFERENCE_POOL = Kind("inference.networking.k8s.io/v1", "InferencePool", "inferencepools")
LEADER_WORKER_SET = Kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderworkersets")
