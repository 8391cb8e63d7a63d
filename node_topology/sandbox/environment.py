"""The environment in which a command sees the sandbox, and nothing of the user's clusters or Pulumi login."""

import os
import sys
from pathlib import Path

from .folder import Folder, SandboxRecord

# Not a secret, and the same everywhere, so that a project's stack file outlives the sandbox that salted it.
PASSPHRASE = "sandbox"
_USERS_OWN = ("PULUMI_", "HELM_", "KUBE", "NODE_TOPOLOGY_CHARTS")


def offline_by_default() -> bool:
    return os.environ.get("NODE_TOPOLOGY_OFFLINE", "").lower() not in ("", "0", "false", "no", "off")


def environment(folder: Folder, record: SandboxRecord) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not name.startswith(_USERS_OWN)}
    unproxied = ",".join(filter(None, ["127.0.0.1,localhost", env.get("no_proxy") or env.get("NO_PROXY")]))
    env |= {
        "PATH": os.pathsep.join([str(folder.bin), str(Path(sys.executable).parent), env.get("PATH", "")]),
        "NO_PROXY": unproxied,
        "no_proxy": unproxied,
        "KUBECONFIG": str(folder.kubeconfig),
        "KUBECACHEDIR": str(folder.home / "kube"),
        "NODE_TOPOLOGY_IN_SANDBOX": "1",
        "KUBERC": "off",
        "HELM_CACHE_HOME": str(folder.home / "helm" / "cache"),
        "HELM_CONFIG_HOME": str(folder.home / "helm" / "config"),
        "HELM_DATA_HOME": str(folder.home / "helm" / "data"),
        "PULUMI_HOME": str(folder.home / "pulumi"),
        "PULUMI_BACKEND_URL": f"file://{folder.state}",
        "PULUMI_CONFIG_PASSPHRASE": PASSPHRASE,
        "PULUMI_PYTHON_CMD": sys.executable,
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_IGNORE_AMBIENT_PLUGINS": "true",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
    }
    if record.charts:
        env["NODE_TOPOLOGY_CHARTS"] = record.charts
    if record.offline:
        env["NODE_TOPOLOGY_OFFLINE"] = "1"
    return env
