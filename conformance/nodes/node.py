"""One node: the configuration of its kubelet, containerd, CNI and kube-proxy, and its start."""

import json
import os
import re
import resource
import subprocess
from collections.abc import Sequence
from pathlib import Path

from node_topology.names import Json
from node_topology.sandbox import cache
from node_topology.serving.sizing import to_bytes

from ..harness import build, servers
from ..harness.files import write
from . import cgroups, images, network, sockets
from .options import Options

_HERE = Path(__file__).parent
ISOLATED = (
    *("--mount", "--pid", "--uts", "--ipc", "--cgroup", "--fork", "--kill-child", "--mount-proc"),
    str(_HERE / "isolate.sh"),
)
"""The arguments of `unshare`, before a command."""

# The kubelet sets these unless they have these values. Each node gets files of its own in their place.
_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}
_CAPABILITIES = (
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP "
    "SETUID SYS_CHROOT"
)
# Pods have no cgroups here, so a sidecar without a request could not use its pod's share of the CPU, and would starve.
_SHARE = r"""
for file in /sys/fs/cgroup/cpu*/k8s.io/$(/bin/sed 's/.*"id":"\([^"]*\).*/\1/')/cpu.shares; do
  read -r share <"$file" && { [ "$share" -ge 100 ] || echo 100 >"$file"; }
done
"""


def programs(options: Options) -> dict[str, str]:
    """The variables by which node.sh finds them."""
    folders = (servers.node() / "bin", build.CONTAINERD.path().parent, build.SHIM.path().parent)
    return {
        "PATH": os.pathsep.join([*map(str, folders), "/usr/sbin:/usr/bin:/sbin:/bin"]),
        "KUBE_ROUTER": str(build.KUBE_ROUTER.path()) if options.network_policy else "",
    }


def start(
    folder: Path, logs: Path, node: Json, number: int, count: int, options: Options, core: int | None
) -> None:
    name, address = node["metadata"]["name"], network.address(number)
    routes = [
        f"address add {address}/24 dev eth0",
        "link set eth0 up",
        f"route add default via {network.GATEWAY}",
        *network.routes(other for other in range(1, count + 1) if other != number),
    ]
    registry = f"http://{network.GATEWAY}:{network.REGISTRY_PORT}"
    cpus = sockets.cpus(name, int(node["status"]["capacity"]["cpu"]))
    files = {
        "routes": "\n".join(routes),
        "containerd.toml": _containerd(folder),
        "container.json": json.dumps(_container()),
        "hosts/_default/hosts.toml": f'server = "{registry}"\n[host."{registry}"]\n',
        "cni/pods.conflist": json.dumps(_cni(number)),
        "kubelet.json": json.dumps(_kubelet(folder) | sockets.policies(name, cpus)),
        "kube-proxy.json": json.dumps(_kube_proxy(folder)),
        **{f"proc/sys/{key}": f"{value}\n" for key, value in _SYSCTLS.items()},
        **_size(node["status"]["capacity"], cpus),
    }
    write(folder, files)
    (folder / "lib").mkdir()
    logs.mkdir(exist_ok=True)
    env = {"NAME": name, "ADDRESS": address, "LOGS": str(logs), "SERVICES": network.SERVICES}
    groups = cgroups.make(name, core)
    subprocess.Popen(
        ["nsenter", f"--net=/run/netns/{name}", "unshare", *ISOLATED, _HERE / "node.sh"],
        cwd=folder,
        env=env | programs(options),
        preexec_fn=lambda: cgroups.join(groups),
    )


def _size(capacity: Json, cpus: Sequence[Sequence[int]]) -> dict[str, str]:
    """The node reports the shape's CPUs and memory, so that pods fit as they would on such a machine."""
    kilobytes = to_bytes(capacity["memory"]) // 1024
    meminfo = re.sub("MemTotal:.*", f"MemTotal: {kilobytes} kB", Path("/proc/meminfo").read_text())
    return {"proc/meminfo": meminfo, **sockets.files(cpus, kilobytes)}


def _containerd(folder: Path) -> str:
    return f"""\
version = 3
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]

[plugins."io.containerd.cri.v1.images"]
pinned_images.sandbox = "{images.PAUSE}"
registry.config_path = "{folder}/hosts"
use_local_image_pull = true

[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = true  # lowering a score needs CAP_SYS_RESOURCE, which root may lack
cni.bin_dirs = ["{servers.node()}/lib/cni"]
cni.conf_dir = "{folder}/cni"
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.runc.base_runtime_spec = "{folder}/container.json"
"""


def _container() -> Json:
    """What a container has by default, and the cache's programs, to which the images link."""
    store, closed = str(cache.root() / "programs"), "nosuid,noexec,nodev"
    mounts = (
        ("/proc", "proc", "proc", closed),
        ("/dev", "tmpfs", "tmpfs", "nosuid,mode=755,size=65536k"),
        ("/dev/pts", "devpts", "devpts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
        ("/dev/mqueue", "mqueue", "mqueue", closed),
        ("/sys", "sysfs", "sysfs", f"{closed},ro"),
        (store, "bind", store, "rbind,ro"),
    )
    capabilities = [f"CAP_{name}" for name in _CAPABILITIES.split()]
    return {
        "ociVersion": "1.2.0",
        "root": {"path": "rootfs"},
        "process": {
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
        },
        "mounts": [
            {"destination": path, "type": kind, "source": source, "options": options.split(",")}
            for path, kind, source, options in mounts
        ],
        "hooks": {"createRuntime": [{"path": "/bin/sh", "args": ["sh", "-c", _SHARE]}]},
        "linux": {
            "namespaces": [{"type": kind} for kind in ("pid", "ipc", "uts", "mount", "network")],
            "resources": {"devices": [{"allow": False, "access": "rwm"}]},
        },
    }


def _cni(number: int) -> Json:
    addresses = {"type": "host-local", "subnet": network.pods(number)}
    bridge = {"type": "bridge", "isDefaultGateway": True, "hairpinMode": True, "ipam": addresses}
    return {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}


def _kubelet(folder: Path) -> Json:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": str(folder.parent / "ca.crt")}},
        "authorization": {"mode": "AlwaysAllow"},  # only the API server has a certificate
        "clusterDNS": [network.DNS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "volumePluginDir": "/var/lib/kubelet/flex",
        "evictionHard": {"memory.available": "100Mi"},
        "imageGCHighThresholdPercent": 100,
        "failSwapOn": False,
        "failCgroupV1": False,
        "protectKernelDefaults": True,
        "oomScoreAdj": 0,
        "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
        # A pod's cgroup would need the CPUs that the node only claims to have. Containers keep their limits.
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
    }


def _kube_proxy(folder: Path) -> Json:
    return {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": str(folder.parent / "kubeconfig")},
        "clusterCIDR": network.PODS,
        "oomScoreAdj": 0,
        # These are host-wide.
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
    }
