"""The control plane's four processes as data: the files that they read, and their command lines.

They all run in the sandbox's `control-plane` folder. The API server's port is the only one that is open.
"""

import base64
import json
import secrets
import socket

from ..names import Json
from . import pki
from .folder import Folder

PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl")

ADMISSION_POLICIES = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)

AUDIT_LOG = "deletes.jsonl"
_AUDIT = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "verbs": ["delete", "deletecollection"]}],
}

# etcd has no authentication, so it gets sockets in a private folder. It wants them named like addresses.
_ETCD_SOCKET = "etcd:2379"
_CLIENT, _PEER = f"unix://{_ETCD_SOCKET}", "unix://etcd:2380"

# Node lifecycle is left out: it would declare every node dead, since none has a kubelet.
_CONTROLLERS = (
    "clusterrole-aggregation,daemonset,deployment,disruption,endpoint,endpointslice,garbagecollector,"
    "horizontalpodautoscaling,job,namespace,persistentvolume-binder,pv-protection,pvc-protection,"
    "replicaset,root-ca-cert-publisher,serviceaccount,serviceaccount-token,statefulset"
)


def prepare(folder: Folder, *, webhooks: bool, pod_security: str = "privileged") -> dict[str, list[str]]:
    """Write the kubeconfig and the other files, and give each program's flags."""
    port, token = _free_port(), secrets.token_urlsafe(24)
    authority = pki.issue("sandbox", ca=True)
    serving = pki.issue("kube-apiserver", ["127.0.0.1", "localhost"], issuer=authority)
    files = {
        "tls.crt": serving.certificate,
        "tls.key": serving.key,
        "accounts.key": pki.new_key(),
        "tokens.csv": f"{token},admin,admin,system:masters\n".encode(),
        "egress.json": json.dumps(_no_egress()).encode(),
        "admission.json": json.dumps(admission(pod_security)).encode(),
        "audit.json": json.dumps(_AUDIT).encode(),
        "scheduler.json": json.dumps(_scheduler(folder)).encode(),
    }
    for name, content in files.items():
        (folder.control_plane / name).write_bytes(content)
    folder.kubeconfig.touch(mode=0o600)
    access = kubeconfig(f"https://127.0.0.1:{port}", authority.certificate, token)
    folder.kubeconfig.write_text(json.dumps(access, indent=2))
    no_port = ["--secure-port=0", "--bind-address=127.0.0.1"]
    return {
        "etcd": [
            "--data-dir=etcd",
            f"--listen-client-urls={_CLIENT}",
            f"--advertise-client-urls={_CLIENT}",
            f"--listen-peer-urls={_PEER}",
            f"--initial-advertise-peer-urls={_PEER}",
            f"--initial-cluster=default={_PEER}",
            "--unsafe-no-fsync",
            "--heartbeat-interval=10",  # a lone member still waits out one election
            "--election-timeout=50",
        ],
        "kube-apiserver": _api_server(port, webhooks),
        "kube-scheduler": ["--config=scheduler.json", *no_port],
        "kube-controller-manager": [
            f"--kubeconfig={folder.kubeconfig}",
            f"--controllers={_CONTROLLERS}",
            "--service-account-private-key-file=accounts.key",
            "--leader-elect=false",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
            "--flex-volume-plugin-dir=flex",
            "--horizontal-pod-autoscaler-sync-period=2s",
            *no_port,
        ],
    }


def _api_server(port: int, webhooks: bool) -> list[str]:
    off = ["ServiceAccount", "TaintNodesByCondition"]
    off += [] if webhooks else ["MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"]
    return [
        f"--etcd-servers={_CLIENT}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",
        "--tls-cert-file=tls.crt",
        "--tls-private-key-file=tls.key",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--allow-privileged=true",
        "--service-cluster-ip-range=127.96.0.0/16",
        "--service-account-key-file=accounts.key",
        "--service-account-signing-key-file=accounts.key",
        f"--service-account-issuer=https://127.0.0.1:{port}",
        "--profiling=false",
        "--enable-priority-and-fairness=false",
        "--audit-policy-file=audit.json",
        f"--audit-log-path={AUDIT_LOG}",
        "--admission-control-config-file=admission.json",
        f"--disable-admission-plugins={','.join(off)}",
        *([] if webhooks else ["--egress-selector-config-file=egress.json"]),
    ]


def admission(level: str, *exempt: str) -> Json:
    pod_security = {
        "apiVersion": "pod-security.admission.config.k8s.io/v1",
        "kind": "PodSecurityConfiguration",
        "defaults": {"enforce": level},
        "exemptions": {"namespaces": ["kube-system", "kube-public", *exempt]},
    }
    return {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AdmissionConfiguration",
        "plugins": [{"name": "PodSecurity", "configuration": pod_security}],
    }


def _no_egress() -> Json:
    """Calls to conversion webhooks and kubelets go to a socket that does not exist, and fail at once."""
    nowhere = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": "nowhere"}}}
    return {
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": nowhere}],
    }


def _scheduler(folder: Folder) -> Json:
    """The default profile, since its scores are what the sandbox is there to show."""
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": False},
        "clientConnection": {"kubeconfig": str(folder.kubeconfig), "qps": 1000, "burst": 1000},
        "podMaxBackoffSeconds": 2,
    }


def kubeconfig(server: str, authority: bytes, token: str) -> Json:
    cluster = {"server": server, "certificate-authority-data": base64.b64encode(authority).decode()}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "sandbox",
        "clusters": [{"name": "sandbox", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "admin"}}],
    }


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
