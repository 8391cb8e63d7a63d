"""CloudNativePG: each instance is a claim, a Job that fills it, and then a bare pod, one step at a time."""

from ...kube.kinds import BACKUP, BUDGET, CLAIM, DATABASE, JOB, NODE, OBJECT_STORE, POD, SERVICE, Kind
from ...kube.objects import dig, holds, is_terminating
from ...kube.store import key_of
from ...names import Json
from . import cloudnative_pg_objects as make
from .objects import condition, now
from .operator import Operator, reference

_HEALTHY = "Cluster in healthy state"


class Databases(Operator):
    kind = DATABASE
    owns = (CLAIM, JOB, POD, SERVICE, BUDGET)
    reads = (NODE,)
    controller = make.OPERATOR_LABELS

    def start(self) -> None:
        self._restarting: set[str] = set()
        super().start()

    def reconcile(self, item: Json) -> None:
        for service in make.services(item):
            self.ensure(SERVICE, service, item)
        budgets = [self.ensure(BUDGET, budget, item)["metadata"]["name"] for budget in make.budgets(item)]
        self.prune(item, BUDGET, budgets)

        claims = {name: each for name, each in self._named(item, CLAIM).items() if not is_terminating(each)}
        self.prune(item, POD, claims)
        primary = self._primary(item, list(claims))
        pods = {name: self._instance(item, claim, primary) for name, claim in claims.items()}
        ready = {name: pod for name, pod in pods.items() if pod and _serving(pod)}
        serial = max([dig(item, "status", "latestGeneratedNode") or 0, *map(make.serial, claims)])
        wanted = item["spec"].get("instances", 1)
        healthy = False
        if len(claims) > wanted:
            self.remove(CLAIM, claims[[name for name in claims if name != primary][-1]])
        elif len(ready) == len(claims) < wanted:
            serial += 1
            created = self._create(CLAIM, make.claim(item, serial), item)
            primary = primary or created["metadata"]["name"]
        elif len(ready) == wanted:
            healthy, primary = self._roll(item, ready, primary)
        status = {
            "instances": len(claims),
            "readyInstances": len(ready),
            "latestGeneratedNode": serial,
            "currentPrimary": primary,
            "targetPrimary": primary,
            "phase": _HEALTHY if healthy else "Waiting for the instances to become active",
            "conditions": [
                {**condition(item, "Ready", healthy, "ClusterIsNotReady"), "observedGeneration": None}
            ],
        }
        self.set_status(item, status)

    def _named(self, item: Json, kind: Kind) -> dict[str, Json]:
        """In the order of their serial numbers."""
        found = {child["metadata"]["name"]: child for child in self.children(item, kind)}
        return {name: found[name] for name in sorted(found, key=make.serial)}

    def _primary(self, item: Json, instances: list[str]) -> str:
        """The current one, unless it is lost or its node is cordoned and a replica can take over."""
        current = dig(item, "status", "currentPrimary") or next(iter(instances), "")
        pods = self._named(item, POD)
        fit = [name for name in instances if name in pods and _serving(pods[name]) and self._open(pods[name])]
        if current in pods and _serving(pods[current]):
            self._restarting.discard(item["metadata"]["uid"])
        if current in fit or item["metadata"]["uid"] in self._restarting:
            return current
        return next(iter(fit), current if current in instances else next(iter(instances), ""))

    def _open(self, pod: Json) -> bool:
        return not dig(self.stores[NODE].get("", pod["spec"]["nodeName"]), "spec", "unschedulable")

    def _instance(self, item: Json, claim: Json, primary: str) -> Json | None:
        """Take the claim's instance one step on. Returns its pod, once it has one."""
        namespace, name = key_of(claim)
        if dig(claim, "metadata", "annotations", make.CLAIM_STATE) != "ready":
            wanted = make.job(item, name, first=name == primary)
            job = self.stores[JOB].get(namespace, wanted["metadata"]["name"]) or self._create(
                JOB, wanted, item
            )
            if not holds(job, "Complete"):
                return None
            filled = {"metadata": {"annotations": {make.CLAIM_STATE: "ready"}}}
            self.stores[CLAIM].written(self.cluster.patch(CLAIM.path(namespace, name), filled))
            self.remove(JOB, job)
        wanted = make.pod(item, name, primary=name == primary)
        pod = self.stores[POD].get(namespace, name) or self._create(POD, wanted, item)
        if not pod["spec"].get("nodeName") and make.outdated(item, pod):
            self.remove(POD, pod)
        elif pod["metadata"]["labels"][make.ROLE] != wanted["metadata"]["labels"][make.ROLE]:
            relabel = {"metadata": {"labels": wanted["metadata"]["labels"]}}
            pod = self.stores[POD].written(self.cluster.patch(POD.path(namespace, name), relabel))
        return pod

    def _roll(self, item: Json, pods: dict[str, Json], primary: str) -> tuple[bool, str]:
        """Restart one outdated instance, the primary last. Returns whether none was, and the primary."""
        outdated = [name for name, pod in pods.items() if make.outdated(item, pod)]
        replicas = [name for name in pods if name != primary]
        if late := [name for name in outdated if name != primary]:
            self.remove(POD, pods[late[-1]])
        elif outdated and replicas and item["spec"].get("primaryUpdateMethod") == "switchover":
            return False, replicas[0]
        elif outdated:
            self._restarting.add(item["metadata"]["uid"])
            self.remove(POD, pods[primary])
        return not outdated, primary

    def _create(self, kind: Kind, child: Json, owner: Json) -> Json:
        metadata = {**child["metadata"], "ownerReferences": [reference(owner)]}
        created = self.cluster.create(kind.path(key_of(owner)[0]), {**child, "metadata": metadata})
        return self.stores[kind].written(created)


class Backups(Operator):
    """Nothing is stored. A backup succeeds at once, and is noted in its ObjectStore as the plugin notes it."""

    kind = BACKUP
    controller = make.OPERATOR_LABELS

    def reconcile(self, item: Json) -> None:
        if dig(item, "status", "phase"):
            return
        namespace = key_of(item)[0]
        database = self.cluster.get(DATABASE.path(namespace, item["spec"]["cluster"]["name"]))
        for plugin in database["spec"].get("plugins", ()):
            given = plugin["parameters"]
            window = {"serverRecoveryWindow": {given["serverName"]: {"lastSuccessfulBackupTime": now()}}}
            self.cluster.patch(
                f"{OBJECT_STORE.path(namespace, given['barmanObjectName'])}/status", {"status": window}
            )
        self.set_status(item, {"phase": "completed" if database["spec"].get("plugins") else "failed"})


def _serving(pod: Json) -> bool:
    return holds(pod, "Ready") and not is_terminating(pod)
