"""etcd, the API server, the scheduler and the controller manager. They run beside the nodes, not on them."""

import json
import secrets
import subprocess
from collections.abc import Callable
from pathlib import Path

from node_topology.sandbox import pki, programs
from node_topology.sandbox.control_plane import admission, kubeconfig

from ..harness.files import write
from ..harness.servers import need
from . import network

_ETCD = "http://127.0.0.1:2379"
_SERVER = f"https://{network.GATEWAY}:6443"


def start(folder: Path, logs: Path, nodes: list[str], pod_security: str, wait: Callable[[], None]) -> None:
    """Writes `kubeconfig` and `ca.crt` into the folder, and a kubeconfig into each node's.

    `wait` returns once the API server is ready, for which the controller manager waits only ten seconds.
    """
    authority = pki.issue("nodes", ca=True)
    hosts = [network.GATEWAY, "10.96.0.1", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"]
    serving = pki.issue("kube-apiserver", hosts, issuer=authority)
    aggregator = pki.issue("aggregator", issuer=authority)  # how it calls KEDA's metrics API
    users = {"kubeconfig": ("admin", "system:masters")}
    users |= {f"{name}/kubeconfig": (f"system:node:{name}", "system:nodes") for name in nodes}
    tokens = {file: secrets.token_urlsafe(24) for file in users}
    write(
        folder,
        {
            "ca.crt": authority.certificate.decode(),
            "tls.crt": serving.certificate.decode(),
            "tls.key": serving.key.decode(),
            "aggregator.crt": aggregator.certificate.decode(),
            "aggregator.key": aggregator.key.decode(),
            "accounts.key": pki.new_key().decode(),
            "tokens.csv": "".join(f"{tokens[file]},{u},{u},{group}\n" for file, (u, group) in users.items()),
            "admission.json": json.dumps(admission(pod_security, "local-path-storage")),
            **{
                file: json.dumps(kubeconfig(_SERVER, authority.certificate, token))
                for file, token in tokens.items()
            },
        },
    )
    client = ["--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0"]
    commands = {
        "etcd": [
            "--data-dir=etcd",
            f"--listen-client-urls={_ETCD}",
            f"--advertise-client-urls={_ETCD}",
            "--unsafe-no-fsync",
        ],
        "kube-apiserver": [
            f"--etcd-servers={_ETCD}",
            f"--advertise-address={network.GATEWAY}",
            f"--service-cluster-ip-range={network.SERVICES}",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=Node,RBAC",
            # On etcd 3.4.16 it cannot learn objects' sizes, and rates each list as the largest. The tests' own lists
            # would then take the operators' share of the server, until those lose their leases and exit.
            "--enable-priority-and-fairness=false",
            "--enable-admission-plugins=NodeRestriction",
            "--admission-control-config-file=admission.json",
            "--allow-privileged=false",  # such a pod would be root on this machine
            "--kubelet-client-certificate=tls.crt",
            "--kubelet-client-key=tls.key",
            "--kubelet-preferred-address-types=InternalIP",
            "--enable-aggregator-routing",  # there is no kube-proxy here, so webhooks are called at their pods
            "--proxy-client-cert-file=aggregator.crt",
            "--proxy-client-key-file=aggregator.key",
            "--requestheader-client-ca-file=ca.crt",
            "--requestheader-allowed-names=aggregator",
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
            "--requestheader-extra-headers-prefix=X-Remote-Extra-",
            "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
        ],
        "kube-scheduler": client,
        "kube-controller-manager": [
            *client,
            "--root-ca-file=ca.crt",
            "--service-account-private-key-file=accounts.key",
            "--horizontal-pod-autoscaler-downscale-stabilization=1m",
            "--flex-volume-plugin-dir=flex",
        ],
    }
    for program, flags in commands.items():
        with (logs / f"{program}.log").open("w") as log:
            # A real one has CPUs of its own. Among six busy nodes, it would take 20 s to serve a chart's CRDs.
            command = [need("nice"), "--adjustment=-10", str(programs.find(program)), *flags]
            subprocess.Popen(command, cwd=folder, env={"GOGC": "200"}, stdout=log, stderr=log)
        if program == "kube-apiserver":
            wait()
