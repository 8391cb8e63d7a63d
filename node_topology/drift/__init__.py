"""How the cluster differs from what the stack left there. It reads one list of metadata a kind, and writes nothing."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Final

from .. import names
from ..errors import listed
from ..kube import kinds
from ..kube.cluster import ApiError, Cluster, ForbiddenError
from ..kube.kinds import Kind
from ..kube.objects import is_terminating
from ..names import Json
from ..records import helm, installation
from ..records.installation import Record
from ..records.inventory import Inventory, Item
from . import fields, unlisted
from .fault import Fault, FaultName

TOKEN_RULE: Final = Item(
    kinds.SECURITY_POLICY, names.AI_GATEWAY_NAMESPACE, f"{names.AI_GATEWAY}-token", "envoy_ai_gateway"
)
DATABASE: Final = Item(kinds.DATABASE, names.DATABASE_NAMESPACE, names.DATABASE, "postgresql")
KEYCLOAK: Final = Item(kinds.STATEFUL_SET, names.KEYCLOAK_NAMESPACE, "keycloak", "keycloak")
CLIENTS_JOB: Final = Item(kinds.JOB, names.KEYCLOAK_NAMESPACE, names.CLIENTS_SECRET, "keycloak")
MODELS: Final = (kinds.INFERENCE_SERVICE, kinds.LLM_SERVICE)
_MODEL_GATEWAY: Final = Item(kinds.GATEWAY, names.AI_GATEWAY_NAMESPACE, names.AI_GATEWAY, "envoy_ai_gateway")
_LOGIN_GATEWAY: Final = Item(kinds.GATEWAY, names.GATEWAY_NAMESPACE, names.PLATFORM_GATEWAY, "envoy_gateway")
_WORKLOADS: Final = (kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.DAEMON_SET)
_RELEASE: Final = Kind("", "HelmRelease", "")
_BY_HELM: Final = "app.kubernetes.io/managed-by=Helm"
_PUT_BACK: Final = "Run `pulumi up` to put it back."
_MOST_LISTED: Final = 5


@dataclass
class Drift:
    live: dict[str, Json] = field(default_factory=dict)
    """By key: the metadata of each object that exists."""
    missing: dict[str, Item] = field(default_factory=dict)
    """Gone, or being deleted."""
    changed: dict[str, Item] = field(default_factory=dict)
    unread: set[Kind] = field(default_factory=set)
    """The kinds that we may not read, or whose webhook does not answer."""


def faults(cluster: Cluster) -> list[Fault]:
    """What is missing, changed or orphaned. An open gateway comes first, and a lost database next."""
    record, inventory = Record.read(cluster), Inventory.read(cluster)
    items = list(inventory.items.values()) or _essentials(record)
    drift = inspect(cluster, [*inventory.attempted.values(), *items])
    records = None
    with suppress(ForbiddenError):
        records = helm.records(cluster, [*inventory.releases, *inventory.leaving])
    # Where Pulumi or Helm has written since, the fields that the inventory lists are out of date.
    upgraded = {
        one for one, uid in inventory.releases.items() if _newest(records or {}, one) not in (uid, None)
    }
    for key, item in list(drift.changed.items()):
        if item.release in upgraded or item.written != fields.written(drift.live[key]):
            del drift.changed[key]
    with suppress(ForbiddenError):
        if TOKEN_RULE.key in drift.live and not unlisted.asks_for_a_token(cluster.get(TOKEN_RULE.key)):
            drift.changed[TOKEN_RULE.key] = TOKEN_RULE
    found = described(drift, items)
    if not any(item.fields for item in items):
        with suppress(ForbiddenError):
            more = [_fault(*one) for one in unlisted.controllers(cluster, record)]
            found += [one for one in more if one.name not in {known.name for known in found}]
    return [
        *found,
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
                _compare(item, live, drift)
        except ApiError as error:
            if error.status not in (403, 429) and error.status < 500:
                raise
            drift.unread.add(kind)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(look, groups))
    return drift


def described(drift: Drift, items: Iterable[Item]) -> list[Fault]:
    """The faults of those items. Where much of a release is gone, only its workloads are named one by one."""
    found, gone = [], defaultdict(list)
    for item in sorted(items, key=_urgency):
        if item.key in drift.changed:
            found.append(_changed(item, drift.live[item.key]))
        elif item.key in drift.missing and item.release and item.kind not in _WORKLOADS:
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
            fix = "Run `pulumi preview`, which prints the command that lets `pulumi up` install it again."
            yield _fault("missing", _release(release), "Helm no longer has this release.", fix)
        elif history[-1]["metadata"]["uid"] != uid:
            newest = f"revision {helm.revision(history[-1])}, which is {helm.status(history[-1])}"
            yield _fault("changed", _release(release), f"No finished `up` made its {newest}.")


def _leaving(inventory: Inventory, records: dict[str, list[Json]]) -> Iterator[Fault]:
    for release, uid in inventory.leaving.items():
        if any(record["metadata"]["uid"] == uid for record in records.get(release, ())):
            detail = "It has left the config, but no `up` has succeeded since."
            yield _fault("orphaned", _release(release), detail, "Run `pulumi up`, or else `helm uninstall`.")


def _compare(item: Item, live: Json | None, drift: Drift) -> None:
    if live:
        drift.live[item.key] = live
    if not live or is_terminating(live):
        drift.missing[item.key] = item
    elif _differences(item, live):
        drift.changed[item.key] = item


def _differences(item: Item, live: Json) -> list[str]:
    """An autoscaler of any kind may scale a user's own chart."""
    scaled = item.release and helm.is_users(item.release)
    return fields.differences(replace(item, ignored=("spec.replicas",)) if scaled else item, live)


def _essentials(record: Record) -> list[Item]:
    """What every finished install has, whether or not it has an inventory."""
    login = [DATABASE, KEYCLOAK, _LOGIN_GATEWAY] if "keycloak" in record.finished else []
    return [TOKEN_RULE, _MODEL_GATEWAY, *login] if record.finished else []


def _newest(records: dict[str, list[Json]], release: str) -> str | None:
    return str(records[release][-1]["metadata"]["uid"]) if release in records else None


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


def _changed(item: Item, live: Json) -> Fault:
    if item.written and item.written != fields.written(live) and not fields.removal(item, live):
        return _fault("changed", item, "An `up` that the state knows nothing of has changed it.")
    if item.key == TOKEN_RULE.key:
        return _fault("changed", item, "The gateway may be open: its token rule is not what the stack set.")
    return _fault(
        "changed", item, f"It differs from what the stack set in {listed(_differences(item, live), 4)}."
    )


def _unfinished(inventory: Inventory, drift: Drift) -> Iterator[Fault]:
    """Pulumi's state is not at hand, so of all that such a run made, only the models are named."""
    if not inventory.unfinished:
        return
    for key, item in inventory.attempted.items():
        if item.kind in MODELS and key not in inventory.items and fields.is_ours(drift.live.get(key)):
            detail = "An `up` that did not finish made it, so the stack may not know it."
            fix = "Run `pulumi up`. It keeps the model if the config has it, and deletes it if not."
            yield _fault("orphaned", item, detail, fix)
    record = Item(kinds.CONFIG_MAP, installation.NAMESPACE, installation.NAME, "installation")
    detail = "An `up` has begun and has not finished, so only part of its config may be in place."
    yield _fault("changed", record, detail, "Unless it is still running, run `pulumi up` again.")


def _release(release: str) -> Item:
    namespace, _, name = release.partition("/")
    return Item(_RELEASE, namespace, name, helm.component(release))


def _fault(fault: FaultName, item: Item, detail: str, fix: str = _PUT_BACK) -> Fault:
    return Fault(fault, item.kind.name, item.namespace, item.name, item.component, detail, fix)
