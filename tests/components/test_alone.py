"""Components outside the platform, under mocks. tests/stack runs the same examples on the engine."""

import pulumi

from node_topology import components
from node_topology.sandbox.shapes import SHAPES
from tests.components.examples import IMPORTS, IN_ORDER, example
from tests.components.mocks import record
from tests.docs.manual import blocks

NODES = "import functools\nNodeLabelsArgs = functools.partial(NodeLabelsArgs, nodes=nodes)\n"


def run(program):
    def body():
        pulumi.runtime.set_config("node-topology:password", "theirs")
        exec(program, {"nodes": SHAPES["kubeadm"]})

    return record(body)


def test_every_exported_component_has_an_example():
    exported = {name: getattr(components, name) for name in components.__all__}
    kinds = {name: one for name, one in exported.items() if isinstance(one, type)}
    assert {name for name, one in kinds.items() if issubclass(one, pulumi.Resource)} == set(IN_ORDER)
    assert all(f'= {name}("' in example(name) for name in IN_ORDER)


def test_each_component_makes_every_namespace_that_it_uses():
    registered = run(IMPORTS + NODES + "".join(map(example, IN_ORDER)))
    parents = sorted((one.name for one in registered if one.type.startswith("node-topology:")), key=len)
    used, made = set(), set()
    for one in registered:
        parent = [name for name in parents if one.name.startswith(name)][-1]
        if one.kind == "Namespace":
            made.add((parent, one.inputs["metadata"]["name"]))
        elif namespace := one.inputs.get("metadata", one.inputs).get("namespace"):
            used.add((parent, namespace))
    assert made == used and len(made) == 20


def test_the_manuals_program_waits_for_its_model():
    program, *_ = blocks("python", "python-api.md")
    found = {one.name: one for one in run(program.replace("policy = Top", NODES + "policy = Top"))}
    assert "smol-server" in found["smol-ready"].after
