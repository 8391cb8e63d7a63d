"""A default StorageClass whose volumes are tied to the node that first used them, as local disks are."""

from ...kube.kinds import CLAIM, NODE, STORAGE_CLASS, VOLUME
from ...kube.objects import dig
from ...names import HOSTNAME_LABEL, Json
from .objects import pick
from .operator import Operator

PROVISIONER = "node-topology/local"
DEFAULT_CLASS = "standard"
DEFAULT_ANNOTATION = "storageclass.kubernetes.io/is-default-class"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
TOPOLOGY_PARAMETER = "topologyKeys"
"""Of a StorageClass: the node labels, between commas, that tie a volume down. Empty is network storage."""


class Provisioner(Operator):
    kind = CLAIM
    reads = (STORAGE_CLASS,)

    def start(self) -> None:
        storage_class = {
            "metadata": {"name": DEFAULT_CLASS, "annotations": {DEFAULT_ANNOTATION: "true"}},
            "provisioner": PROVISIONER,
            "volumeBindingMode": "WaitForFirstConsumer",
            "allowVolumeExpansion": True,
        }
        self.cluster.create(STORAGE_CLASS.path(), storage_class)
        super().start()

    def reconcile(self, item: Json) -> None:
        spec, annotations = item["spec"], item["metadata"].get("annotations") or {}
        storage_class = self.stores[STORAGE_CLASS].get("", spec.get("storageClassName", ""))
        asked = annotations.get("volume.kubernetes.io/storage-provisioner") == PROVISIONER
        if spec.get("volumeName") or not storage_class or not asked:
            return
        volume = volume_for(item, self._affinity(storage_class, annotations.get(SELECTED_NODE)))
        self.ensure(VOLUME, volume, None)

    def _affinity(self, storage_class: Json, node_name: str | None) -> Json | None:
        labels = dig(self.cluster.get(NODE.path(name=node_name)), "metadata", "labels") if node_name else None
        keys = (storage_class.get("parameters") or {}).get(TOPOLOGY_PARAMETER, HOSTNAME_LABEL).split(",")
        terms = [{"key": k, "operator": "In", "values": [v]} for k, v in pick(labels, *keys).items()]
        return {"required": {"nodeSelectorTerms": [{"matchExpressions": terms}]}} if terms else None


class Reclaimer(Operator):
    kind = VOLUME

    def reconcile(self, item: Json) -> None:
        ours = dig(item, "metadata", "annotations", "pv.kubernetes.io/provisioned-by") == PROVISIONER
        if ours and dig(item, "status", "phase") == "Released":
            self.remove(VOLUME, item)


def volume_for(claim: Json, node_affinity: Json | None) -> Json:
    """A volume that is reserved for the claim."""
    name = f"pvc-{claim['metadata']['uid']}"
    return {
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER}},
        "spec": {
            **pick(claim["spec"], "accessModes", "storageClassName", "volumeMode"),
            **({"nodeAffinity": node_affinity} if node_affinity else {}),
            "capacity": claim["spec"]["resources"]["requests"],
            "claimRef": pick(claim["metadata"], "namespace", "name", "uid"),
            "hostPath": {"path": f"/volumes/{name}"},
            "persistentVolumeReclaimPolicy": "Delete",
        },
    }
