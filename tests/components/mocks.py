"""Runs the whole program's wiring under Pulumi's mocks, with no cluster."""

import asyncio
from dataclasses import dataclass, field

import pulumi
from pulumi.runtime.mocks import MockMonitor

from components import Platform
from node_topology import settings
from node_topology.catalog.versions import CHARTS
from node_topology.kube.cluster import Target
from node_topology.plan import Found, Install, Models, Plan
from node_topology.policy import TopologyPolicy
from node_topology.sandbox.shapes import SHAPES
from tests.reference import BASE, QWEN, SMOL

# Every branch of every component.
EVERYTHING = {
    **BASE,
    "high_availability": True,
    "images": {"registry": "mirror.example.com/ai", "pull_secret": '{"auths": "pull-secret-text"}'},
    "cluster": {
        "domain": "corp.internal",
        "proxy": "http://proxy.example.com:3128",
        "s3_ca_certificate": "PEM",
    },
    "gateways": {"service_annotations": {"example.com/internal": "true"}},
    "topology": {
        "enforcement": "dedicated",
        "priority": {"enabled": True},
        "platform": {
            "spread": [{"topology_key": "zone"}],
            "tolerations": [{"key": "spot", "effect": "NoExecute", "toleration_seconds": 30}],
            "pod_affinity": {"preferred": [{"match_labels": {"app": "cache"}}]},
            "pod_anti_affinity": {"required": [{"match_labels": {"app": "noisy"}}]},
        },
        "inference": {"spread": [{"when_unsatisfiable": "DoNotSchedule", "min_domains": 2}]},
    },
    "models": [
        {**QWEN, "autoscale": {"max_replicas": 3}, "hf_token": "hf-token-text", "exclusive_cpus": True},
        {**SMOL, "autoscale": {"max_replicas": 3}, "gpus": 2, "args": ["--x"], "env": {"A": "b"}},
        {
            **QWEN,
            "name": "large",
            "gpus": 4,
            "workers": 2,
            "prefill": {"workers": 1},
            "huge_pages": {"2Mi": "1Gi"},
        },
        {**QWEN, "name": "local", "model": "pvc://weights/qwen", "node": "worker-1"},
        {
            **SMOL,
            "name": "stored",
            "model": "s3://b/m",
            "s3": {
                "access_key_id": "id",
                "secret_access_key": "s3-key-text",
                "endpoint": "https://s3.example.com",
            },
        },
    ],
}


@dataclass
class Registered:
    type: str
    name: str
    inputs: dict
    after: set = field(default_factory=set)
    """The names of the resources that it depends on."""

    @property
    def chart(self):
        return self.inputs["chart"].rpartition("/")[2] if self.type.endswith(":Release") else None

    @property
    def kind(self):
        return self.inputs.get("kind")


class _Recorder(pulumi.runtime.Mocks):
    def __init__(self):
        self.resources = []

    def new_resource(self, args):
        self.resources.append(Registered(args.typ, args.name, _plain(args.inputs)))
        return args.name, {**args.inputs, "value": "generated"}

    def call(self, args):
        raise AssertionError(f"unexpected call of {args.token}")


class _Monitor(MockMonitor):
    """Mocks are not told of dependencies."""

    def RegisterResource(self, request):
        response = super().RegisterResource(request)
        for one in self.mocks.resources:
            if (one.type, one.name) == (request.type, request.name):
                one.after = {urn.rpartition("::")[2] for urn in request.dependencies}
        return response


def _plain(value):
    """The wire format has only floats."""
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_plain(entry) for entry in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def record(program):
    """By name, because threads call the mocks in no fixed order."""
    recorder, loop = _Recorder(), asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    pulumi.runtime.settings.set_root_resource(None)
    pulumi.runtime.set_mocks(
        recorder, project="node-topology", stack="test", preview=False, monitor=_Monitor(recorder)
    )
    pulumi.runtime.test(program)()
    return sorted(recorder.resources, key=lambda one: (one.name, one.type))


def register(config, stop_first=(), extend=None):
    loaded = settings.load(config)
    namespaces = {chart.service: chart.namespace for chart in CHARTS}
    instances = loaded.postgresql.instances or (2 if loaded.high_availability else 1)
    plan = Plan(
        settings=loaded,
        policy=TopologyPolicy.from_settings(loaded),
        install=Install("test", "uid", loaded.installs),
        found=Found(SHAPES["kubeadm"], namespaces, instances),
        models=Models(stop_first),
    )
    return record(lambda: Platform(plan, Target(), extend).finished.id)


def leaves(value, path=()):
    """Every (path, value) in a tree of maps. A list is a leaf."""
    if isinstance(value, dict) and value:
        for key, entry in value.items():
            yield from leaves(entry, (*path, key))
    else:
        yield path, value


def found_under(key, value, path=""):
    """Every value of `key` in a tree of maps, by its parent's dotted path."""
    found = {}
    for name, entry in value.items() if isinstance(value, dict) else ():
        found |= {path: entry} if name == key else found_under(key, entry, f"{path}.{name}".lstrip("."))
    return found
