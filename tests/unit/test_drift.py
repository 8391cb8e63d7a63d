"""The decisions about drift, one at a time. tests/stack/test_recovery.py has the engine and Helm."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from components.support.tracking import _kind
from node_topology import drift
from node_topology.drift import Drift, watched
from node_topology.kube import kinds
from node_topology.kube.cluster import ApiError
from node_topology.names import AI_GATEWAY
from node_topology.records.inventory import Inventory, Item
from node_topology.recovery.repairs import Repair, Repairs
from tests.reference import PLATFORM_TERMS, REQUIRED

WEBHOOK = Item(kinds.DEPLOYMENT, "cert-manager", "webhook", "cert_manager", "cert-manager/cert-manager")
MODEL = Item(kinds.INFERENCE_SERVICE, "n", "m", "m", asked="soft", version="uid/1")


def deployment(generation=1, replicas=1, **pod):
    metadata = {"name": "webhook", "namespace": "cert-manager", "uid": "uid", "generation": generation}
    spec = {"affinity": {"nodeAffinity": PLATFORM_TERMS}, "containers": [{"name": "c"}], **pod}
    return {"metadata": metadata, "spec": {"replicas": replicas, "template": {"spec": spec}}}


def inspected(live, item=WEBHOOK):
    fetched = []
    cluster = SimpleNamespace(items=lambda *_, **__: [live], find=lambda path: fetched.append(path) or live)
    return drift.inspect(cluster, [watched.as_found(item, deployment())]), fetched


def test_an_object_is_fetched_only_if_its_generation_has_moved():
    assert inspected(deployment())[1] == []
    found, fetched = inspected(deployment(2, replicas=3, dnsPolicy="ClusterFirst", tolerations=[]))
    assert fetched == [WEBHOOK.key] and not found.changed  # scaled and defaulted, which is no drift


def test_only_the_platforms_own_deployments_may_not_be_scaled_to_zero():
    stopped = deployment(2, replicas=0)
    assert inspected(stopped)[0].changed
    assert not inspected(stopped, replace(WEBHOOK, release="search/search"))[0].changed


def test_the_restoring_patch_removes_what_was_added_and_touches_nothing_else():
    live = deployment(2, affinity={"nodeAffinity": {REQUIRED: {}}}, nodeName="worker-1", dnsPolicy="None")
    pod = {"affinity": {"nodeAffinity": {**PLATFORM_TERMS, REQUIRED: None}}, "nodeName": None}
    assert watched.restoring(watched.as_found(WEBHOOK, deployment()), live) == {
        "spec": {"template": {"spec": pod}}
    }


@pytest.mark.parametrize("status", [403, 500])
def test_a_kind_that_cannot_be_read_is_not_called_missing(status):
    def refuse(*_, **__):
        raise ApiError(status, "no")

    found = drift.inspect(SimpleNamespace(items=refuse), [MODEL])
    assert not found.missing and found.unread == {MODEL.kind}


@pytest.mark.parametrize(
    ("tried", "generation", "mark"), [("strict", 2, "5"), ("strict", 1, None), ("soft", 2, None)]
)
def test_a_model_is_written_again_only_if_a_killed_run_wrote_something_else(tried, generation, mark):
    """A mark restarts its pods."""
    attempted = {MODEL.key: replace(MODEL, asked=tried)}
    inventory = Inventory({MODEL.key: MODEL}, attempted=attempted, unfinished=True, runs=4)
    live = {MODEL.key: {"metadata": {"uid": "uid", "generation": generation}}}
    assert Repairs(None, inventory, Drift(live)).of(MODEL).mark == mark


@pytest.mark.parametrize(
    ("tried", "loosened", "detail"),
    [
        ("two clients", {}, "An `up` that did not finish was changing it."),
        ("two clients", {"optional": True}, "The gateway may be open"),
        ("two clients", {"failOpen": True}, "The gateway may be open"),
        ("one client", {}, "The gateway may be open"),
    ],
)
def test_a_failed_runs_own_token_rule_is_not_called_an_open_gateway(tried, loosened, detail):
    rule = replace(drift.TOKEN_RULE, asked="one client")
    spec = {"targetRefs": [{"name": AI_GATEWAY}], "jwt": {"providers": [{}], **loosened}}
    found = Drift({rule.key: {"spec": spec}}, changed={rule.key: rule})
    [fault] = drift.described(found, [rule], {rule.key: replace(rule, asked=tried)})
    assert fault.detail.startswith(detail)


def test_a_mark_stays_until_the_next_repair():
    inventory = Inventory({MODEL.key: MODEL}, repairs={MODEL.key: "2"}, runs=4)
    assert Repairs(None, inventory).of(MODEL) == Repair("2")
    assert Repairs(None, inventory, Drift(missing={MODEL.key: MODEL})).of(MODEL) == Repair("5", True, True)


def test_every_kinds_plural_follows_from_its_name():
    known = [one for one in vars(kinds).values() if isinstance(one, kinds.Kind) and one.name != "Endpoints"]
    assert [_kind(one.api_version, one.name) for one in known] == known
