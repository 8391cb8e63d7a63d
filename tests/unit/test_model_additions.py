"""Parsers, `pod`, adapters, bound threads and a new served name, as a model's pods get them."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from node_topology.errors import ProblemsError
from node_topology.policy import TopologyPolicy
from node_topology.preflight import installed, mounts
from node_topology.serving import binding, cache, model_pods
from node_topology.settings import ClusterSettings, Images, Model, load
from node_topology.settings.doubts import doubts
from node_topology.settings.vllm_arguments import flags
from tests.unit.test_model_pods import KINDS, first, pods

ADAPTERS = [{"name": "sql", "model": "o/sql"}, {"name": "law", "model": "pvc://tuned/law", "rank": 40}]
TEMPLATES = {
    "volumes": [{"name": "templates", "config_map": {"name": "chat", "default_mode": 288}}],
    "volume_mounts": [{"name": "templates", "mountPath": "/etc/templates"}],
}


def config(**fields):
    return {"models": [{"name": "m", "model": "a/b", **fields}]}


def arguments(**fields):
    return flags(first(**fields)["containers"][0]["args"])


@pytest.mark.parametrize("kind", KINDS)
def test_the_parsers_turn_on_tool_calls_and_reasoning(kind):
    given = arguments(kind=kind, tool_parser="hermes", reasoning_parser="qwen3")
    assert given["--enable-auto-tool-choice"] == []
    assert (given["--tool-call-parser"], given["--reasoning-parser"]) == (["hermes"], ["qwen3"])


def test_a_parser_that_vllm_lacks_gets_a_warning_unless_the_image_is_the_users():
    def warnings(**fields):
        return [str(one) for one in doubts(config(**fields), load(config(**fields)))]

    (warning,) = warnings(tool_parser="llama3")
    assert warning.startswith("models[0].tool_parser") and "llama3_json" in warning
    assert not warnings(tool_parser="llama3", image="own/vllm") + warnings(tool_parser="hermes")


@pytest.mark.parametrize(
    ("fields", "key"),
    [
        ({"tool_parser": "hermes", "args": ["--tool-call-parser=mistral"]}, "args"),
        ({"tool_parser": "hermes", "task": "embed"}, "tool_parser"),
        ({"reasoning_parser": "a; b"}, "reasoning_parser"),
        ({"adapters": ADAPTERS, "args": ["--lora-modules", "a=b"]}, "args"),
        ({"adapters": [{"name": "a", "model": "oci://host/a:1"}]}, "adapters[0].model"),
        ({"model": "pvc://tuned/base", "adapters": ADAPTERS}, "adapters[1].model"),
        ({"adapters": [{"name": f"a{n}", "model": "o/a"} for n in range(65)]}, "adapters"),
        ({"adapters": ADAPTERS, "internal_name": "sql"}, "internal_name"),
        ({"pod": {"labels": {"app.kubernetes.io/name": "x"}}}, "pod.labels"),
        ({"pod": {"annotations": {"a": "{{ .Secret }}"}}}, "pod"),
        ({"pod": {"volumes": [{"name": "dshm", "emptyDir": {}}]}}, "pod.volumes[0].name"),
        ({"pod": {"volumes": [{"name": "a", "configmap": {"name": "a"}}]}}, "pod.volumes[0]"),
        ({"pod": {"volumes": [{"name": "a", "secret": {"name": "a"}}]}}, "pod.volumes[0].secret.secretName"),
        ({"pod": {"volume_mounts": TEMPLATES["volume_mounts"]}}, "pod.volume_mounts[0].name"),
        (
            {"pod": TEMPLATES | {"volume_mounts": [{"name": "templates", "mount_path": "/mnt/models/"}]}},
            "pod.volume_mounts[0].mount_path",
        ),
    ],
)
def test_what_could_not_start_is_refused_by_its_key(fields, key):
    with pytest.raises(ProblemsError) as error:
        load(config(**fields))
    assert [one.key for one in error.value.problems] == [f"models[0].{key}"]


@pytest.mark.parametrize("fields", [{"kind": "InferenceService"}, {"workers": 1, "prefill": {"workers": 1}}])
def test_every_serving_pod_gets_the_users_volumes(fields):
    for one in pods(pod=TEMPLATES, **fields).values():
        assert {"name": "templates", "configMap": {"name": "chat", "defaultMode": 288}} in one.spec["volumes"]
        assert {"name": "templates", "mountPath": "/etc/templates"} in one.spec["containers"][0][
            "volumeMounts"
        ]


def test_a_new_annotation_counts_as_a_restart():
    assert first(pod={"annotations": {"a": "b"}}) != first(pod={}) == first()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("more", [{}, {"cache": {"size": "9Gi"}}, {"model": "pvc://base/m"}])
def test_each_adapter_is_where_vllm_is_told_to_look(kind, more):
    model = Model(name="m", **{"model": "a/b", "kind": kind, "adapters": ADAPTERS, **more})
    spec = next(iter(model_pods.serving(model, TopologyPolicy(), Images()))).spec
    (server,) = spec["containers"]
    given = flags(server["args"])
    paths = dict(one.split("=") for one in given["--lora-modules"])
    mounts = {one["mountPath"]: one for one in server["volumeMounts"]}
    volumes = {one["name"]: one for one in spec["volumes"]}

    assert (given["--max-lora-rank"], given["--max-loras"]) == (["64"], ["2"])
    claim = volumes[mounts[paths["law"].removesuffix("/law")]["name"]]
    assert claim["persistentVolumeClaim"]["claimName"] == "tuned"
    mount = mounts[paths["sql"]]
    if model.cache:
        job = cache.job_pod(model, Images(), ClusterSettings(), None, [])
        assert job["initContainers"][0]["args"][:2] == ["hf://o/sql", mount["subPath"]]
        assert mount["subPath"] in job["containers"][0]["args"][2:], "a new revision would remove it"
        assert volumes[mount["name"]] == job["volumes"][0]
    else:
        download = spec["initContainers"][-1]
        (written,) = download["volumeMounts"]
        assert download["args"] == ["hf://o/sql", f"{written['mountPath']}/{mount['subPath']}"]
        assert written["name"] == mount["name"] in volumes


def test_an_adapter_in_the_models_own_folder_needs_no_second_mount():
    spec = first(model="pvc://tuned/base", adapters=[{"name": "a", "model": "pvc://tuned/base/lora/a"}])
    assert flags(spec["containers"][0]["args"])["--lora-modules"] == ["a=/mnt/models/lora/a"]
    assert [one["name"] for one in spec["volumes"]] == ["dshm"]


def bound_to(given, asked, workers, *, sockets=2, cores=8, threads=1):
    """What the script binds on a machine of that shape, whose CPUs are numbered as Linux numbers them."""
    machine = f"""
import builtins, glob, io, os, re
number = lambda path: int(re.search(r"cpu(\\d+)", path)[1]) % {sockets * cores}
os.sched_getaffinity = lambda _: set({list(given)})
glob.glob = lambda path: ["node%d" % (number(path) // {cores})]
builtins.open = lambda path: io.StringIO(str(number(path)))
"""
    assert max(given) < sockets * cores * threads
    command = [sys.executable, "-Sc", machine + binding.SCRIPT, str(asked), str(workers)]
    env = {"PATH": os.environ["PATH"], binding.VARIABLE: "nobind"}
    return subprocess.check_output([*command, "printenv", binding.VARIABLE], env=env, text=True).split()[-1]


@pytest.mark.parametrize(
    ("given", "workers", "threads", "expected"),
    [
        ([10, 11], 1, 1, "10,11"),
        (range(8, 16), 1, 1, "8,9,10,11,12,13,14"),
        ([9, 10, 11, 12, 25, 26, 27, 28], 1, 2, "9,10,11,12"),
        ([5, 6, 7, 8, 9], 2, 1, "5,6,7|8,9"),
        ([0, 1, 2, 3], 2, 1, "0,1|2,3"),
        ([3], 2, 1, "nobind"),
    ],
)
def test_threads_are_bound_to_the_cores_that_the_pod_was_given(given, workers, threads, expected):
    assert bound_to(given, len(given), workers, threads=threads) == expected


def test_a_pod_that_the_kubelet_has_not_pinned_binds_nothing():
    assert bound_to(range(16), 4, 1) == "nobind"


@pytest.mark.parametrize("kind", KINDS)
def test_only_a_cpu_model_with_exclusive_cpus_is_bound(kind):
    def is_bound(**fields):
        return binding.is_bound(first(kind=kind, **fields)["containers"][0])

    assert is_bound(exclusive_cpus=True)
    others = [{"gpus": 1}, {"bind_threads": False}, {"env": {binding.VARIABLE: "0-3"}}]
    assert not any([is_bound(), *(is_bound(exclusive_cpus=True, **one) for one in others)])


def over(before, after):
    """The model of the config `after`, on a cluster that runs the model `before`."""
    (one,) = model_pods.serving(before, TopologyPolicy(), Images())
    spec = {one.path: one.spec} | ({"model": {"name": before.public_name}} if before.is_llm else {})
    notes = {model_pods.INTERNAL_NAME_ANNOTATION: before.internal_name}
    live = {(before.kind, "m"): {"metadata": {"annotations": notes}, "spec": spec}}
    return installed.with_defaults(load(config(kind=before.kind, **after)), live).models[0]


@pytest.mark.parametrize("kind", KINDS)
def test_pods_that_run_unbound_stay_so_until_the_key_is_set(kind):
    def model(**fields):
        return Model(name="m", model="a/b", kind=kind, **fields)

    wanted, released = {"exclusive_cpus": True}, model(exclusive_cpus=True, bind_threads=False)
    kept = over(released, wanted)
    assert not binding.binds(kept) and "bind_threads" not in kept.model_fields_set
    assert binding.binds(over(released, wanted | {"bind_threads": True}))
    assert binding.binds(over(model(), wanted)) and binding.binds(over(model(**wanted), wanted))


@pytest.mark.parametrize("kind", KINDS)
def test_the_pods_of_every_served_name_answer_to_the_first(kind):
    model = Model(name="m", model="a/b", kind=kind, served_name="one")
    for name in ("two", "two", "three"):
        model = over(model, {"served_name": name})
        (server,) = model_pods.serving(model, TopologyPolicy(), Images())[0].spec["containers"]
        assert (model.vllm_name, flags(server["args"])["--served-model-name"]) == ("one", [name, "one"])
    assert over(model, {"served_name": "one"}).internal_name is None


@pytest.mark.parametrize(
    ("monitoring", "fix"),
    [({}, "monitoring.enabled"), ({"enabled": True, "install": False}, "prometheus_url")],
)
def test_scaling_on_requests_needs_a_prometheus(monitoring, fix):
    with pytest.raises(ProblemsError, match=fix):
        load(config(autoscale={"max_replicas": 2, "requests_per_replica": 8}) | {"monitoring": monitoring})


@pytest.mark.parametrize(
    ("gpus", "more", "warned"), [(1, {}, True), (0, {}, False), (1, {"requests_per_replica": 8}, False)]
)
def test_scaling_a_gpu_model_on_cpu_use_gets_a_warning(gpus, more, warned):
    typed = config(gpus=gpus, autoscale={"max_replicas": 2, **more}) | {"monitoring": {"enabled": True}}
    assert [one.key for one in doubts(typed, load(typed))] == ["models[0].autoscale"] * warned


def test_a_workload_of_a_released_config_may_be_called_keda():
    assert load({"workloads": [{"name": "keda", "chart": "./keda", "paths": ["."]}]}).workloads


@pytest.mark.parametrize(
    ("there", "expected"),
    [
        ((), [("adapters[1].model", False), ("pod.volumes[0]", True)]),
        (("persistentvolumeclaims/tuned", "configmaps/chat"), []),
    ],
)
def test_a_missing_claim_stops_an_adapter_and_a_missing_config_map_is_a_warning(there, expected):
    paths = {f"/api/v1/namespaces/llm-services/{one}" for one in there}
    cluster = SimpleNamespace(find=lambda path, **_: path in paths)
    facts = SimpleNamespace(
        settings=load(config(adapters=ADAPTERS, pod=TEMPLATES)), cluster=cluster, live=lambda _: None
    )
    assert [(one.key.removeprefix("models[0]."), one.warning) for one in mounts.missing(facts)] == expected
