"""Synthetic nodes for every distribution's roles: (labels, taints, the class that the role gives)."""

from node_topology.sandbox.shapes import node

R = "node-role.kubernetes.io/"
CP, MASTER, ETCD, WORKER = R + "control-plane", R + "master", R + "etcd", R + "worker"
EX = "node.kubernetes.io/exclude-from-external-load-balancers"
SHUT = f"{CP}:NoSchedule"
P, I = "platform", "inference"  # noqa: E741

ROWS = {
    "kubeadm": ({CP: "", EX: ""}, [SHUT], P),
    "kubeadm-1-24": ({CP: "", EX: ""}, [SHUT, f"{MASTER}:NoSchedule"], P),
    "kubeadm-1-20": ({CP: "", MASTER: ""}, [f"{MASTER}:NoSchedule"], P),
    "kubeadm-1-19": ({MASTER: ""}, [f"{MASTER}:NoSchedule"], P),
    "kubeadm-worker": ({}, [], I),
    "kubespray-untainted": ({CP: "", EX: ""}, [], P),
    "kubespray-gpu": ({"nvidia.com/gpu": "true"}, ["nvidia.com/gpu:NoSchedule"], I),
    "kubespray-reflector": ({}, [f"{R}calico-rr:NoSchedule"], I),
    "kind": ({CP: ""}, [SHUT], P),
    "k3s-server": ({CP: "true", ETCD: "true", MASTER: "true"}, ["CriticalAddonsOnly=true:NoExecute"], P),
    "k3s-etcd": ({ETCD: "true"}, [], None),
    "rke2-server": ({CP: "true", ETCD: "true"}, [], P),
    "rke2-rancher": ({CP: "true", ETCD: "true"}, [f"{CP}=true:NoSchedule", f"{ETCD}=true:NoExecute"], P),
    "rke2-worker": ({WORKER: "true"}, [], I),
    "rke1": (
        {R + "controlplane": "true", ETCD: "true"},
        [f"{R}controlplane=true:NoSchedule", f"{ETCD}=true:NoExecute"],
        P,
    ),
    "rke1-etcd": ({ETCD: "true"}, [f"{ETCD}=true:NoExecute"], None),
    "rke1-etcd-worker": ({ETCD: "true", WORKER: "true"}, [], I),
    "talos": ({CP: "", EX: ""}, [SHUT], P),
    "k0s": ({CP: "true", "node.k0sproject.io/role": "control-plane"}, [f"{CP}:NoExecute"], P),
    "microk8s": ({"node.kubernetes.io/microk8s-controlplane": "microk8s-controlplane"}, [], P),
    "microk8s-worker": ({"node.kubernetes.io/microk8s-worker": "microk8s-worker"}, [], I),
    "minikube": ({CP: "", "minikube.k8s.io/primary": "true"}, [], P),
    "minikube-worker": ({"minikube.k8s.io/primary": "false"}, [], I),
    "openshift": ({MASTER: "", CP: ""}, [f"{MASTER}:NoSchedule"], P),
    "openshift-compact": ({MASTER: "", CP: "", WORKER: ""}, [], P),
    "openshift-infra": ({R + "infra": "", WORKER: ""}, [f"{R}infra=reserved:NoExecute"], P),
    "openshift-arbiter": ({R + "arbiter": "", MASTER: ""}, [f"{R}arbiter:NoSchedule"], None),
    "eks": ({"eks.amazonaws.com/nodegroup": "general"}, [], I),
    "fargate": (
        {"eks.amazonaws.com/compute-type": "fargate"},
        ["eks.amazonaws.com/compute-type=fargate:NoSchedule"],
        None,
    ),
    "karpenter": ({"karpenter.sh/nodepool": "default"}, ["karpenter.sh/disrupted:NoSchedule"], I),
    "eks-auto-system": (
        {"eks.amazonaws.com/compute-type": "auto", "karpenter.sh/nodepool": "system"},
        ["CriticalAddonsOnly:NoSchedule"],
        P,
    ),
    "eks-hybrid": ({"eks.amazonaws.com/compute-type": "hybrid"}, [], I),
    "gke-gpu": ({"cloud.google.com/gke-accelerator": "nvidia-l4"}, ["nvidia.com/gpu=present:NoSchedule"], I),
    "aks-system": ({"kubernetes.azure.com/mode": "System"}, ["CriticalAddonsOnly=true:NoSchedule"], P),
    "aks-user": (
        {"kubernetes.azure.com/mode": "User", R + "agent": "", "kubernetes.io/role": "agent"},
        [],
        I,
    ),
    "virtual-kubelet": ({"type": "virtual-kubelet"}, ["virtual-kubelet.io/provider=x:NoSchedule"], None),
    "windows": ({"kubernetes.io/os": "windows"}, [], None),
    "nvidia": ({"nvidia.com/gpu.present": "true"}, [], I),
    "gaudi": ({"habana.ai/device.count": "8"}, [], I),
    "amd": ({"amd.com/gpu.family": "AI"}, [], I),
}


def row_node(name):
    labels, taints, _ = ROWS[name]
    return node(name, cpu=16, memory="64Gi", labels=labels, taints=taints)
