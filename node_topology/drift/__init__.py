"""How the cluster differs from what the stack left there. It only reads, and never a Secret's data.

One list of metadata a kind shows what exists. An object is fetched only if its generation has moved.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Final

from .. import catalog, names
from ..errors import listed
from ..kube import kinds
from ..kube.cluster import ApiError, Cluster
from ..kube.kinds import Kind
from ..kube.objects import annotations_of, is_terminating, labels_of
from ..names import Json
from ..nodes.published import PublishedPolicy
from ..records import helm, installation
from ..records.installation import Record
from ..records.inventory import Inventory, Item
from ..scheduler.scheduling import node_affinity
from . import watched
from .fault import Fault, FaultName

MANAGER_ANNOTATION: Final = "pulumi.com/patchFieldManager"
TOKEN_RULE: Final = Item(
    kinds.SECURITY_POLICY, names.AI_GATEWAY_NAMESPACE, f"{names.AI_GATEWAY}-token", "envoy_ai_gateway"
)
DATABASE: Final = Item(kinds.DATABASE, names.DATABASE_NAMESPACE, names.DATABASE, "postgresql")
KEYCLOAK: Final = Item(kinds.STATEFUL_SET, names.KEYCLOAK_NAMESPACE, "keycloak", "keycloak")
CLIENTS_JOB: Final = Item(kinds.JOB, names.KEYCLOAK_NAMESPACE, names.CLIENTS_SECRET, "keycloak")
MODELS: Final = (kinds.INFERENCE_SERVICE, kinds.LLM_SERVICE)
_MODEL_GATEWAY: Final = Item(kinds.GATEWAY, names.AI_GATEWAY_NAMESPACE, names.AI_GATEWAY, "envoy_ai_gateway")
_LOGIN_GATEWAY: Final = Item(kinds.GATEWAY, names.GATEWAY_NAMESPACE, names.PLATFORM_GATEWAY, "envoy_gateway")
_RELEASE: Final = Kind("", "HelmRelease", "")
_BY_HELM: Final = "app.kubernetes.io/managed-by=Helm"
_PUT_BACK: Final = "Run `pulumi up` to put it back."
_MOST_LISTED: Final = 5


@dataclass
class Drift:
    live: dict[str, Json] = field(default_factory=dict)
    """By key: the metadata of each object that exists, and all of it if it has changed."""
    missing: dict[str, Item] = field(default_factory=dict)
    """Gone, or being deleted."""
    changed: dict[str, Item] = field(default_factory=dict)
    unread: set[Kind] = field(default_factory=set)
    """The kinds that we may not read, or whose webhook does not answer."""


def faults(cluster: Cluster) -> list[Fault]:
    """What is missing, changed or orphaned. An open gateway comes first, and a lost database next."""
    record, inventory = Record.read(cluster), Inventory.read(cluster)
    drift = inspect(cluster, [*inventory.attempted.values(), *inventory.items.values()])
    try:
        records = helm.records(cluster, [*inventory.releases, *inventory.leaving])
    except ApiError as error:
        if error.status != 403:
            raise
        records = None
    return [
        *(
            described(drift, inventory.items.values(), inventory.attempted)
            if inventory.items
            else _unlisted(cluster, record)
        ),
        *(() if records is None else of_releases(inventory, records, among=inventory.releases)),
        *_leaving(inventory, records or {}),
        *_unfinished(inventory, drift),
    ]


def inspect(cluster: Cluster, items: Iterable[Item]) -> Drift:
    """Of two items with one key, the later counts."""
    drift = Drift()
    groups: dict[tuple[Kind, str | None], dict[str, Item]] = defaultdict(dict)
    for item in items:
        groups[item.kind, None if item.release else item.namespace][item.key] = item

    def look(group: tuple[Kind, str | None]) -> None:
        kind, namespace = group
        labels = _BY_HELM if namespace is None else ""
        try:
            listing = cluster.items(
                kind.path(namespace or ""), labels=labels, metadata_only=True, missing_ok=True
            )
            found = {
                kind.path(one["metadata"].get("namespace", ""), one["metadata"]["name"]): one
                for one in listing
            }
            for key, item in groups[group].items():
                # An object of a release may only have lost its label.
                live = found.get(key) or (cluster.find(key, metadata_only=True) if labels else None)
                _compare(cluster, item, live, drift)
        except ApiError as error:
            if error.status not in (403, 429) and error.status < 500:
                raise
            drift.unread.add(kind)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(look, groups))
    return drift


def essentials(record: Record) -> list[Item]:
    """What every finished install has, whether or not it has an inventory."""
    login = [DATABASE, KEYCLOAK, _LOGIN_GATEWAY] if "keycloak" in record.finished else []
    return [TOKEN_RULE, _MODEL_GATEWAY, *login] if record.finished else []


def is_ours(live: Json | None) -> bool:
    return live is not None and annotations_of(live).get(MANAGER_ANNOTATION) == names.PROJECT


def described(drift: Drift, items: Iterable[Item], attempted: Mapping[str, Item]) -> list[Fault]:
    """The faults of those items. Where much of a release is gone, only its workloads are named one by one."""
    found, gone = [], defaultdict(list)
    for item in sorted(items, key=_urgency):
        if item.key in drift.changed:
            under_way = attempted.get(item.key, item).asked != item.asked
            found.append(_changed(item, drift.live[item.key], under_way=under_way))
        elif item.key in drift.missing and item.release and item.kind not in watched.WORKLOADS:
            gone[item.release].append(item)
        elif item.key in drift.missing:
            found.append(_missing(item, drift))
    for release, lost in gone.items():
        if len(lost) > _MOST_LISTED:
            titles = listed((item.title for item in lost), _MOST_LISTED)
            found.append(_fault("missing", _release(release), f"These objects of it are gone: {titles}."))
        else:
            found += [_missing(item, drift) for item in lost]
    return found


def of_releases(
    inventory: Inventory, records: dict[str, list[Json]], among: Container[str]
) -> Iterator[Fault]:
    for release, uid in inventory.releases.items():
        if release not in among:
            continue
        if not helm.is_usable(history := records.get(release, [])):
            yield _fault("missing", _release(release), "Helm no longer has this release.")
        elif history[-1]["metadata"]["uid"] != uid:
            newest = f"revision {helm.revision(history[-1])}, which is {helm.status(history[-1])}"
            yield _fault("changed", _release(release), f"No finished `up` made its {newest}.")


def _leaving(inventory: Inventory, records: dict[str, list[Json]]) -> Iterator[Fault]:
    for release, uid in inventory.leaving.items():
        if any(record["metadata"]["uid"] == uid for record in records.get(release, ())):
            detail = "It has left the config, but no `up` has succeeded since."
            yield _fault("orphaned", _release(release), detail, "Run `pulumi up`, or else `helm uninstall`.")


def _compare(cluster: Cluster, item: Item, live: Json | None, drift: Drift) -> None:
    moved = live and item.watched is not None and watched.version(live) != item.version
    if moved:
        live = cluster.find(item.key)
    if live:
        drift.live[item.key] = live
    if not live or is_terminating(live):
        drift.missing[item.key] = item
    elif moved and (watched.differences(item, live) or _stopped(item, live)):
        drift.changed[item.key] = item


def _stopped(item: Item, live: Json) -> bool:
    """An autoscaler may take a user's own chart down to no pods."""
    scaled_down = bool(item.replicas) and live["spec"].get("replicas") == 0
    return scaled_down and not (item.release and helm.is_users(item.release))


def _urgency(item: Item) -> tuple[bool, bool, str]:
    return item.key != TOKEN_RULE.key, item.key != DATABASE.key, item.title


def _missing(item: Item, drift: Drift) -> Fault:
    how = "is being deleted" if item.key in drift.live else "is gone"
    if item.key == TOKEN_RULE.key and _MODEL_GATEWAY.key not in drift.missing:
        return _fault(
            "missing", item, f"The gateway is open: its token rule {how}, so anyone can call every model."
        )
    if item.key == DATABASE.key:
        fix = "Run `pulumi preview`, which says how to bring the data back or to start empty."
        return _fault("missing", item, f"Keycloak's database {how}, so nobody can log in.", fix)
    source = f"The Helm release {item.release}" if item.release else "The stack"
    return _fault("missing", item, f"{source} installed it, and it {how}.")


def _changed(item: Item, live: Json, *, under_way: bool = False) -> Fault:
    """`under_way` says that an unfinished `up` was changing it, so the difference may be the stack's own."""
    if item.key == TOKEN_RULE.key and not (under_way and _asks_for_a_token(live)):
        return _fault("changed", item, "The gateway may be open: its token rule is not what the stack set.")
    if under_way:
        return _fault(
            "changed", item, "An `up` that did not finish was changing it.", "Run `pulumi up` again."
        )
    if fields := watched.differences(item, live):
        return _fault("changed", item, f"It differs from what the stack set in its {listed(fields)}.")
    return _fault("changed", item, "It has been scaled to no pods.")


def _unfinished(inventory: Inventory, drift: Drift) -> Iterator[Fault]:
    """Pulumi's state is not at hand, so of all that such a run made, only the models are named."""
    if not inventory.unfinished:
        return
    for key, item in inventory.attempted.items():
        if item.kind in MODELS and key not in inventory.items and is_ours(drift.live.get(key)):
            detail = "An `up` that did not finish made it, so the stack may not know it."
            fix = "Run `pulumi up`. It keeps the model if the config has it, and deletes it if not."
            yield _fault("orphaned", item, detail, fix)
    record = Item(kinds.CONFIG_MAP, installation.NAMESPACE, installation.NAME, "installation")
    detail = "An `up` has begun and has not finished, so only part of its config may be in place."
    yield _fault("changed", record, detail, "Unless it is still running, run `pulumi up` again.")


def _unlisted(cluster: Cluster, record: Record) -> list[Fault]:
    """An install that no `up` has listed yet. Its record and the catalog still say what matters most."""
    if not record.finished:
        return []
    items = essentials(record)
    drift = inspect(cluster, items)
    found = described(drift, items, {})
    if TOKEN_RULE.key in drift.live and not _asks_for_a_token(rule := cluster.find(TOKEN_RULE.key) or {}):
        found.insert(0, _changed(TOKEN_RULE, rule))
    try:
        return [*found, *_controllers(cluster, record)]
    except ApiError as error:
        if error.status != 403:
            raise
        return found


def _asks_for_a_token(rule: Json) -> bool:
    spec = rule.get("spec") or {}
    guards = any(target.get("name") == names.AI_GATEWAY for target in spec.get("targetRefs", ()))
    jwt = spec.get("jwt") or {}
    return guards and bool(jwt.get("providers")) and not (jwt.get("optional") or jwt.get("failOpen"))


def _controllers(cluster: Cluster, record: Record) -> Iterator[Fault]:
    placed = (PublishedPolicy.read(cluster) or PublishedPolicy(enabled=False)).enabled
    entries = [entry for key, entry in catalog.SERVICES.items() if key in record.finished]
    for workload in (one for entry in entries for one in entry.workloads if one.kind == "Deployment"):
        deployments = cluster.items(kinds.DEPLOYMENT.path(workload.namespace))
        wanted = workload.labels.items()
        live = next(
            (one for one in deployments if wanted <= labels_of(one["spec"]["template"]).items()), None
        )
        name = live["metadata"]["name"] if live else workload.name
        item = Item(kinds.DEPLOYMENT, workload.namespace, name, workload.component)
        if not live:
            yield _fault("missing", item, "The stack installed it, and it is gone.")
        elif placed and not node_affinity(live["spec"]["template"]["spec"]):
            yield _fault("changed", item, "It has lost the node affinity that the stack set.")


def _release(release: str) -> Item:
    namespace, _, name = release.partition("/")
    return Item(_RELEASE, namespace, name, helm.component(release))


def _fault(fault: FaultName, item: Item, detail: str, fix: str = _PUT_BACK) -> Fault:
    return Fault(fault, item.kind.name, item.namespace, item.name, item.component, detail, fix)
