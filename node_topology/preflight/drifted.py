"""Plans the repair of whatever has drifted from the state, and finds what killed runs left."""

from collections.abc import Iterator
from dataclasses import replace

from .. import drift
from ..drift import fields
from ..errors import Problem, listed
from ..kube import kinds
from ..kube.objects import holds
from ..names import AI_GATEWAY, AI_GATEWAY_NAMESPACE, DATABASE_NAMESPACE
from ..records import helm, installation
from ..records.inventory import Item
from ..records.state import item_of
from ..recovery import removal
from ..recovery.repairs import GATEWAY_CRDS, Repairs
from ..serving.model_pods import STOPPED_ANNOTATIONS
from .facts import Facts
from .releases import Recovery

_BY_COMMAND = (kinds.GATEWAY.group, kinds.SECURITY_POLICY.group)
_BUDGETS = Item(kinds.BACKEND_POLICY, AI_GATEWAY_NAMESPACE, f"{AI_GATEWAY}-backends")


def stale_state(facts: Facts, *, adopting: bool) -> Iterator[Problem]:
    """A state that is empty or older than the cluster would make Pulumi work from wrong facts."""
    state, known, name = facts.state, facts.inventory, facts.stack.name
    adopt = f"`{installation.ADOPT_VARIABLE}={name} pulumi up`"
    older = known.finished_run > state.run
    if adopting:
        own = (item for item in known.items.values() if not item.release and not state.holds(item))
        if older and state.checkpoint("begin") and (titles := [item.title for item in own]):
            found = f"this state does not hold {listed(titles, 50)}"
            fix = "What the config has is taken over. The rest stays: delete it with kubectl."
            yield Problem("state", found, fix, warning=True)
    elif not state.checkpoint("begin"):
        data = facts.settings.keycloak.install and facts.database
        if facts.record.stack == name and (facts.record.finished or data):
            found = "is empty, but a stack of the same name has installed the platform on this cluster"
            fix = (
                "If that state still exists, log in to the Pulumi backend that holds it. If it is lost, run "
                f"{adopt} to take the install over with its passwords and data."
            )
            yield Problem("state", found, fix)
    elif older:
        found = "is older than the cluster: an `up` that this state knows nothing of has changed the platform"
        fix = f"Import the newest state with `pulumi stack import`. To go on with this one and its config, run {adopt}."
        yield Problem("state", found, fix)


def repairs(facts: Facts, recovery: Recovery, *, adopting: bool) -> Repairs:
    known, state = facts.inventory, facts.state
    own, unknown = list(_in_state(facts)), _unknown(facts)
    items = [*own, *_in_releases(facts, recovery)]
    found = drift.inspect(facts.cluster, [*(known.items.values() if adopting else ()), *unknown, *items])
    for item in own:  # a killed run, or one that this state knows nothing of, wrote something else
        if (live := found.live.get(item.key)) and fields.written(live) != item.written:
            found.changed.setdefault(item.key, item)
    amiss = [item for item in items if item.key in found.missing or item.key in found.changed]

    plan = Repairs(state, known, found, first=recovery.changes, adopting=adopting)
    plan.faults = [*drift.described(found, items), *drift.of_releases(known, recovery.kept, recovery.kept)]
    plan.due = recovery.due | {item.release for item in amiss if item.release}
    plan.unknown = [item for item in unknown if fields.is_ours(found.live.get(item.key))]
    gone = {item.kind for item in own if item.key in found.missing and item.kind.group in _BY_COMMAND}
    crds = (kinds.CRD.path(name=f"{kind.plural}.{kind.group}") for kind in gone)
    if not all(facts.cluster.find(crd, metadata_only=True) for crd in crds):
        plan.due.add(GATEWAY_CRDS)
    for item in (one for one in amiss if one.key in found.live):
        if item.key in found.missing:  # somebody has deleted it, and it is still in use
            plan.first.lift_finalizers += [item] * (item.kind == kinds.GATEWAY_CLASS)
        elif patch := fields.removal(item, found.live[item.key]):
            plan.first.patch.append((item, patch, "removes the fields that were added by hand"))
    for key, (item, resource) in state.objects.items():
        # Kubernetes never tries a failed Job again. Pulumi has deleted what is pending replacement.
        failed = item.kind == kinds.JOB and holds(facts.cluster.find(key) or {}, "Failed")
        if failed or resource.get("pendingReplacement"):
            found.missing[key] = item
    if "rate_limit" in facts.record.services and "rate_limit" not in facts.settings.installs:
        why = (
            "ends the budgets first, since every call would fail once Envoy Gateway has no rate limit service"
        )
        plan.first.patch.append((_BUDGETS, {"spec": {"rateLimit": None}}, why))
        # Without a mark, Pulumi's own write would change nothing, and the inventory would keep those fields.
        found.changed[_BUDGETS.key] = _BUDGETS
    for model in facts.settings.running.values():
        if stopped := facts.stopped(model):
            start = {"metadata": {"annotations": dict.fromkeys(STOPPED_ANNOTATIONS)}}
            plan.first.patch.append((Item.of(stopped), start, "starts its pods again"))
    return plan


def _in_state(facts: Facts) -> Iterator[Item]:
    """The inventory has the fields as the operators first left them. After an `up --target` it may be behind."""
    for key, (item, resource) in facts.state.objects.items():
        if fields.is_ours(resource["outputs"]):
            applied, known = fields.as_found(item, resource["outputs"]), facts.inventory.items.get(key)
            yield (
                replace(known, ignored=item.ignored)
                if known and known.written == applied.written
                else applied
            )


def _in_releases(facts: Facts, recovery: Recovery) -> Iterator[Item]:
    known, manifests = facts.inventory, helm.Manifests(facts.cluster)
    for release, history in recovery.kept.items():
        if known.releases.get(release) == history[-1]["metadata"]["uid"]:
            yield from (item for item in known.items.values() if item.release == release)
        elif release not in recovery.due:
            yield from manifests.lasting(release, history[-1])


def _unknown(facts: Facts) -> list[Item]:
    """An `up --target` skips the checkpoint that lists new objects, but Pulumi notes what it was creating."""
    state, known = facts.state, facts.inventory
    found = {key: item for key, item in known.attempted.items() if key not in known.items}
    found |= {key: item for key, item in known.items.items() if item.kind == kinds.JOB}
    since = state.checkpoint("finish").get("modified", "")[:19]
    for item in filter(None, map(item_of, state.pending_creates)):
        live = None if state.holds(item) else facts.cluster.find(item.key, metadata_only=True)
        if live and item.key not in known.items and live["metadata"]["creationTimestamp"] >= since:
            found[item.key] = item
    return [
        item
        for item in found.values()
        if not state.holds(item) and item.namespace != DATABASE_NAMESPACE and item.kind not in removal.DATA
    ]
