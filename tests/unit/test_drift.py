"""The decisions about drift, one at a time. tests/stack/test_recovery.py has the engine and Helm."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from node_topology import drift
from node_topology.drift import Drift, fields
from node_topology.kube import kinds
from node_topology.kube.cluster import ApiError
from node_topology.records.inventory import Item
from node_topology.records.state import State
from node_topology.recovery.repairs import ANNOTATION, Repairs

WEBHOOK = Item(kinds.DEPLOYMENT, "cert-manager", "webhook", "cert_manager", "cert-manager/cert-manager")
MODEL = Item(kinds.INFERENCE_SERVICE, "n", "m", "m")
REPLICAS, IMAGE = "f:spec f:replicas", 'f:spec f:template f:spec f:containers k:{"name":"c"} f:image'
POD = "f:spec f:template f:spec"


def owning(manager, *paths, **more):
    tree = {}
    for path in paths:
        inner = tree
        for key in path.split():
            inner = inner.setdefault(key, {})
    return {"manager": manager, "fieldsV1": tree, **more}


def live(*entries):
    return {"metadata": {"name": "webhook", "namespace": "cert-manager", "managedFields": list(entries)}}


def by_helm(*paths):
    return owning("pulumi-resource-kubernetes", *paths)


def changed(now, item=WEBHOOK):
    listed = fields.as_found(item, live(by_helm(REPLICAS, IMAGE)))
    found = drift.inspect(SimpleNamespace(items=lambda *_, **__: [now]), [listed])
    return [fault.detail.partition(" set in ")[2][:-1] for fault in drift.described(found, [listed])]


def test_a_field_is_named_whether_it_was_changed_or_removed():
    assert changed(live(by_helm(REPLICAS, IMAGE))) == []
    assert changed(live(by_helm(IMAGE), owning("kubectl", REPLICAS))) == ["spec.replicas"]
    assert changed(live(by_helm(REPLICAS))) == ["spec.template.spec.containers[c].image"]


def test_what_a_controller_an_autoscaler_or_the_users_own_patch_does_is_no_drift():
    controller = [owning("kube-controller-manager", REPLICAS, subresource=one) for one in ("scale", "status")]
    assert changed(live(by_helm(IMAGE), *controller)) == []
    assert (
        changed(live(by_helm(IMAGE), owning("pulumi-kubernetes-1a2b", REPLICAS, f"{POD} f:nodeName"))) == []
    )
    scaled = live(by_helm(IMAGE), owning("keda", REPLICAS))
    assert changed(scaled) and not changed(scaled, replace(WEBHOOK, release="search/search"))


@pytest.mark.parametrize("path", ["spec", "spec.template.spec.containers[0].image", 'spec["template"]', "*"])
def test_ignore_changes_is_followed(path):
    assert changed(live(by_helm(REPLICAS)), replace(WEBHOOK, ignored=(path,))) == []


def test_only_additions_that_move_pods_or_change_the_token_rule_are_removed():
    added = [f"{POD} f:{key}" for key in ("dnsPolicy", "nodeName", "affinity f:nodeAffinity f:required")]
    now = live(by_helm(REPLICAS, IMAGE), owning("somebody", *added, "f:metadata f:labels f:team"))
    pod = {"affinity": {"nodeAffinity": None}, "nodeName": None}
    assert fields.removal(WEBHOOK, now) == {"spec": {"template": {"spec": pod}}}

    providers = "f:spec f:jwt f:providers"
    rule = fields.as_found(drift.TOKEN_RULE, live(owning("node-topology", providers)))
    loosened = live(owning("somebody", providers, "f:spec f:jwt f:optional"))
    assert fields.removal(rule, loosened) == {"spec": {"jwt": {"optional": None}}}  # the providers stay


@pytest.mark.parametrize("status", [403, 500])
def test_a_kind_that_cannot_be_read_is_not_called_missing(status):
    def refuse(*_, **__):
        raise ApiError(status, "no")

    found = drift.inspect(SimpleNamespace(items=refuse), [MODEL])
    assert not found.missing and found.unread == {MODEL.kind}


@pytest.mark.parametrize(
    ("time", "added", "detail"),
    [
        ("later", [], "An `up` that the state knows nothing of"),
        ("later", ["f:spec f:jwt f:optional"], "The gateway may be open"),
        ("then", ["f:spec f:jwt f:failOpen"], "The gateway may be open"),
    ],
)
def test_a_killed_runs_own_token_rule_is_not_called_an_open_gateway(time, added, detail):
    rule = replace(drift.TOKEN_RULE, written="then")
    now = live(owning("node-topology", time=time), owning("somebody", *added))
    [fault] = drift.described(Drift({rule.key: now}, changed={rule.key: rule}), [rule])
    assert fault.detail.startswith(detail)


@pytest.mark.parametrize(("stored", "higher"), [(None, "1"), ("2", "3"), ("5.1", "6")])
def test_a_mark_stays_until_the_next_repair(stored, higher):
    metadata = {"namespace": "n", "name": "m", "annotations": {ANNOTATION: stored} if stored else {}}
    body = {"apiVersion": MODEL.kind.api_version, "kind": MODEL.kind.name, "metadata": metadata}
    state = State([{"type": "kubernetes:serving.kserve.io/v1beta1:InferenceService", "inputs": body}])
    assert Repairs(state).of_object(MODEL.key) == stored
    assert Repairs(state, drift=Drift(missing={MODEL.key: MODEL})).of_object(MODEL.key) == higher
    assert Repairs(drift=Drift({MODEL.key: body})).of_object(MODEL.key) == stored  # a new state


def test_every_kinds_plural_follows_from_its_name():
    known = [one for one in vars(kinds).values() if isinstance(one, kinds.Kind) and one.name != "Endpoints"]
    bodies = [{"apiVersion": one.api_version, "kind": one.name, "metadata": {"name": "x"}} for one in known]
    assert [Item.of(body).kind for body in bodies] == known
