"""A service cannot be half-registered: each of these fails if one part of it was forgotten."""

import importlib
import pkgutil
from pathlib import Path

import pytest

from node_topology import catalog, names, sandbox, workloads
from node_topology.catalog.entry import Chart, Workload
from node_topology.catalog.recognise import identify
from node_topology.settings import Service, Settings, load
from tests.components.mocks import register
from tests.reference import OPERATED, QWEN, SMOL

MODULES = [
    importlib.import_module(f"{catalog.__name__}.{found.name}")
    for found in pkgutil.iter_modules(catalog.__path__)
    if found.name not in ("entry", "recognise", "versions")
]
OF_MODELS = ("VLLM_", "LLM_", "DOWNLOAD_")
each_file = pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__.rpartition(".")[2])


def test_every_file_is_in_the_catalog_under_its_own_name():
    assert {module.__name__.rpartition(".")[2]: module.ENTRY for module in MODULES} == catalog.SERVICES


def test_every_section_that_installs_something_has_an_entry_and_every_entry_a_section():
    installing = {key for key, section in Settings() if hasattr(section, "install")}
    assert installing == set(catalog.SERVICES)
    assert all(isinstance(getattr(Settings(), chart.service), Service) for chart in catalog.CHARTS)


@each_file
def test_whatever_a_file_defines_is_in_its_entry(module):
    entry = module.ENTRY
    listed = (*entry.charts, *entry.images, *entry.operand_images, *entry.workloads, *entry.operands)
    for name, value in vars(module).items():
        if isinstance(value, Chart | Workload) or (name.endswith("IMAGE") and not name.startswith(OF_MODELS)):
            assert value in listed, name
    assert all(chart.service == entry.key for chart in entry.charts)
    assert bool(entry.presence) == bool(entry.charts)


@each_file
def test_its_pods_have_requests_and_a_namespace_and_are_recognised(module):
    entry = module.ENTRY
    assert {match.component for match in entry.matches} == set(entry.components)
    for one in (*entry.workloads, *entry.operands):
        sized = entry.configured(one, Settings())
        assert one.name and one.namespace and "0" not in (sized.cpu, sized.memory)
        if one.kind not in ("Job", "DaemonSet"):
            pod = {"metadata": {"name": one.name, "namespace": one.namespace, "labels": one.labels}}
            assert identify(pod).component == one.component


@each_file
def test_each_chart_has_a_stand_in(module):
    stand_ins = Path(sandbox.__file__).parent / "standins" / "charts"
    assert all((stand_ins / f"{chart.name}.yaml").is_file() for chart in module.ENTRY.charts)


def test_the_platform_installs_every_chart_of_the_catalog():
    scaled = {**SMOL, "autoscale": {"max_replicas": 2, "requests_per_replica": 8}}
    made = register({**OPERATED, "models": [{**QWEN, "workers": 1}, scaled]})
    applied = {
        one.inputs["environment"]["NT_CHART"].rpartition("/")[2]
        for one in made
        if "environment" in one.inputs
    }
    assert {one.chart for one in made if one.chart} | applied == {chart.name for chart in catalog.CHARTS}


def test_the_names_of_the_components_are_kept():
    of_services = (name for entry in catalog.SERVICES.values() for name in entry.components)
    assert (*of_services, catalog.MODEL_ROUTER) == names.COMPONENTS
    assert set(names.COMPONENTS) >= {
        *("cert_manager", "metallb", "cloudnative_pg", "postgresql", "keycloak", "envoy_gateway"),
        *(
            "envoy_gateway_proxy",
            "envoy_ai_gateway",
            "envoy_ai_gateway_proxy",
            "kserve",
            "lws",
            "model_router",
        ),
    }


def test_what_a_config_brings_follows_from_the_entries():
    borrowed = load({"postgresql": {"install": False, "cpu": 2}, "envoy_ai_gateway": {"install": False}})
    found = {one.component: one for one in workloads.platform(borrowed)}
    assert found["postgresql"].cpu == "2" and "envoy_ai_gateway_proxy" in found
    assert not found.keys() & {"cloudnative_pg", "envoy_ai_gateway", "lws"}

    outside = load({"keycloak": {"install": False, "url": "https://sso.example.com"}})
    assert outside.installs == ["cert_manager", "metallb", "envoy_gateway", "envoy_ai_gateway", "kserve"]
    namespaces = catalog.namespaces(outside)
    assert list(namespaces) == [
        *("cert-manager", "envoy-ai-gateway-system", "envoy-gateway-system", "inference-services"),
        *("kserve", "llm-services", "metallb-system"),
    ]
    assert [name for name, labels in namespaces.items() if labels] == ["metallb-system"]
