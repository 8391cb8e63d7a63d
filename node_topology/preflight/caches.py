"""Whether each model's cache can be made and can hold its files, and which of its folders are still read."""

from collections.abc import Iterator

from ..drift import fields
from ..errors import Problem
from ..kube import quantity
from ..kube.kinds import CLAIM, CONFIG_MAP, JOB, POD
from ..names import Json
from ..records.inventory import Item
from ..recovery.repairs import Repairs
from ..serving import cache, model_pods, sizing
from ..settings import Model
from ..settings.models import Cache
from .facts import Facts
from .volumes import storage_class

_ONE_NODE_ONLY = (
    *("ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com", "kubernetes.io/aws-ebs", "disk.csi.azure.com"),
    *("pd.csi.storage.gke.io", "kubernetes.io/gce-pd", "cinder.csi.openstack.org", "rbd.csi.ceph.com"),
    *("dobs.csi.digitalocean.com", "csi.hetzner.cloud", "openebs.io/local", "topolvm.io"),
)


def claims(facts: Facts) -> Iterator[Problem]:
    for index, model in facts.settings.running.items():
        if wanted := model.cache:
            key = f"models[{index}].cache"
            live = facts.cluster.find(CLAIM.path(model_pods.namespace(model), cache.claim_name(model)))
            yield from _changed(key, wanted, live) if live else _new(facts, key, wanted)
            weights = facts.sizes.by_model[model.name].weights
            if weights and weights.download > sizing.to_bytes(wanted.size):
                found = f"{wanted.size} cannot hold the model's files, which take {sizing.shown(weights.download)}"
                fix = f"Write {2 * weights.download // sizing.GIB + 1}Gi, which also leaves room for a new revision."
                yield Problem(f"{key}.size", found, fix)


def in_use(facts: Facts) -> dict[str, list[str]]:
    """By model. A Job keeps the answer that it was made with, or the next preview would replace it."""
    found = {}
    for model in (one for one in facts.settings.running.values() if one.cache):
        job = facts.cluster.find(_job(model).key)
        kept = cache.kept_by(job, model) if job and fields.is_ours(job) else None
        found[model.name] = _mounted(facts, model) if kept is None else kept
    return found


def emptied(facts: Facts, repairs: Repairs) -> list[Item]:
    """The downloads whose claim has gone, and which must therefore run again."""
    return [
        _job(model)
        for model in facts.settings.running.values()
        if model.cache
        and CLAIM.path(model_pods.namespace(model), cache.claim_name(model)) in repairs.drift.missing
    ]


def _job(model: Model) -> Item:
    return Item(JOB, model_pods.namespace(model), cache.job_name(model), model.name)


def _mounted(facts: Facts, model: Model) -> list[str]:
    pods = facts.cluster.items(POD.path(model_pods.namespace(model)), labels=model_pods.selector(model))
    containers = (container for pod in pods for container in pod["spec"]["containers"])
    return sorted({m["subPath"] for one in containers for m in one.get("volumeMounts", ()) if "subPath" in m})


def _new(facts: Facts, key: str, wanted: Cache) -> Iterator[Problem]:
    chosen = storage_class(facts, wanted.storage_class)
    if not chosen and not wanted.storage_class:
        found = "is unset, and the cluster has no default StorageClass"
        yield Problem(f"{key}.storage_class", found, "Name a StorageClass that has shared volumes.")
    elif chosen and wanted.access_mode == "ReadWriteMany" and _is_for_one_node(facts, chosen["provisioner"]):
        found = (
            f"the StorageClass {chosen['metadata']['name']} has volumes that only one node can mount "
            f"({chosen['provisioner']}), and the cache is ReadWriteMany"
        )
        fix = "Name a class of shared volumes, such as NFS. Or set access_mode: ReadWriteOnce and the model's `node`."
        yield Problem(f"{key}.storage_class", found, fix)


def _is_for_one_node(facts: Facts, provisioner: str) -> bool:
    """The local-path provisioner can also hand out folders of a file system that every node mounts."""
    if provisioner.endswith("rancher.io/local-path"):
        configs = facts.cluster.items(CONFIG_MAP.path(), fields="metadata.name=local-path-config")
        return not any("sharedFileSystemPath" in str(one.get("data")) for one in configs)
    return provisioner.endswith(_ONE_NODE_ONLY)


def _changed(key: str, wanted: Cache, live: Json) -> Iterator[Problem]:
    name, spec = "{namespace}/{name}".format(**live["metadata"]), live["spec"]
    again = "Or remove `cache`, run `pulumi up`, delete that claim and add `cache` again."
    if not fields.is_ours(live):
        found = f"the claim {name} already exists, and this stack did not create it"
        yield Problem(key, found, "Delete that claim, or give the model another name.")
        return
    for field, asked, there in (
        ("access_mode", wanted.access_mode, spec["accessModes"][0]),
        ("storage_class", wanted.storage_class, spec.get("storageClassName")),
    ):
        if asked not in (None, there):
            yield Problem(f"{key}.{field}", f"cannot change on the claim {name}", f"Write {there}. {again}")
    size = spec["resources"]["requests"]["storage"]
    if quantity.parse(wanted.size) < quantity.parse(size):
        found = f"{wanted.size} is less than the claim {name} has, and it cannot shrink"
        yield Problem(f"{key}.size", found, f"Write {size} or more. {again}")
