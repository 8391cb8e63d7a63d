import json
import subprocess

import pytest
from pydantic import SecretStr

from node_topology.policy import TopologyPolicy
from node_topology.serving import model_pods, secret_variables
from node_topology.settings import Images, Model

KINDS = ["LLMInferenceService", "InferenceService"]


def pods(**fields):
    model = Model(name="m", **{"model": "a/b", **fields})
    return {one.path: one for one in model_pods.serving(model, TopologyPolicy(), Images())}


def first(**fields):
    return next(iter(pods(**fields).values())).spec


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("fields", "resource", "taint"),
    [
        ({}, "nvidia.com/gpu", "nvidia.com/gpu"),
        ({"mig": "1g.5gb"}, "nvidia.com/mig-1g.5gb", "nvidia.com/gpu"),
        ({"accelerator": "gaudi", "image": "x/y"}, "habana.ai/gaudi", "habana.ai/gaudi"),
        ({"accelerator": "amd", "image": "x/y"}, "amd.com/gpu", "amd.com/gpu"),
    ],
)
def test_an_accelerator_model_asks_for_its_device_and_tolerates_its_taint(kind, fields, resource, taint):
    spec = first(kind=kind, gpus=2, **fields)
    assert spec["containers"][0]["resources"]["limits"][resource] == "2"
    assert {"key": taint, "operator": "Exists"} in spec["tolerations"]
    assert "tolerations" not in first(kind=kind)


def test_exclusive_cpus_makes_every_container_guaranteed():
    for one in pods(exclusive_cpus=True, huge_pages={"1Gi": "4Gi"}, prefill={"cpu": 2}, workers=1).values():
        for container in one.spec["containers"] + one.spec["initContainers"]:
            assert container["resources"]["requests"] == container["resources"]["limits"]
            assert {"cpu", "memory"} <= container["resources"]["limits"].keys()
        assert one.spec["containers"][0]["resources"]["limits"]["hugepages-1Gi"] == "4Gi"
        assert all(each["resources"]["limits"]["cpu"].endswith("00m") for each in one.spec["initContainers"])


def test_a_predictor_has_a_cpu_limit_above_its_request_in_the_spelling_that_kserve_keeps():
    assert first(kind="InferenceService", cpu="1500m")["containers"][0]["resources"]["limits"]["cpu"] == "3"


def test_every_pod_spec_of_a_large_model_is_counted():
    found = pods(replicas=2, workers=3, prefill={"replicas": 3, "workers": 1})
    assert {path: one.count for path, one in found.items()} == {
        "template": 2,
        "worker": 6,
        "prefill.template": 3,
        "prefill.worker": 3,
    }


def test_arguments_stay_text_through_the_kubelet_and_the_presets_eval():
    typed = ['{"a": "b c"}', "$(echo no)", "`echo no`; echo no", "it's $HOME", "*"]
    sent = [
        arg.replace("$$", "$") for arg in first(args=typed, gpus=1, image="vllm")["containers"][0]["args"]
    ]
    script = """eval "exec printf '%s\\n' $@" """
    assert subprocess.check_output(["bash", "-c", script, "--", *sent], text=True).splitlines() == typed


def test_the_fingerprint_follows_the_pods_and_not_their_number():
    def fingerprint(**fields):
        return model_pods.fingerprint(
            Model(name="m", **{"model": "a/b", **fields}), list(pods(**fields).values())
        )

    assert fingerprint() == fingerprint(replicas=3)
    assert (
        len({fingerprint(), fingerprint(cpu=5), fingerprint(model="a/c"), fingerprint(tensor_parallel=2)})
        == 4
    )


@pytest.mark.parametrize("fields", [{"kind": "InferenceService"}, {"workers": 1, "prefill": {"workers": 1}}])
def test_every_pod_reports_its_last_log_lines_and_gets_no_variables_from_services(fields):
    for one in pods(gpus=1, **fields).values():
        assert one.spec["enableServiceLinks"] is False
        assert one.spec["containers"][0]["terminationMessagePolicy"] == "FallbackToLogsOnError"


SECRET = "Aa29fj$Lm40qpZ '{{ $(id) \" *"


@pytest.mark.parametrize("kind", KINDS)
def test_a_secret_is_in_no_spec_and_a_new_one_changes_the_pods(kind):
    def fields(text):
        return {"kind": kind, "env": {"HTTPS_PROXY": SecretStr(text)}, "args": ["--key", SecretStr(text)]}

    spec = first(**fields(SECRET))
    model = Model(name="m", model="a/b", **fields(SECRET))
    assert "Lm40qpZ" not in json.dumps(spec) + repr(model) + model.model_dump_json()
    reference = {
        "name": "HTTPS_PROXY",
        "valueFrom": {"secretKeyRef": {"name": "m-env", "key": "HTTPS_PROXY"}},
    }
    assert reference in spec["containers"][0]["env"] and reference in spec["initContainers"][0]["env"]
    assert spec == first(**fields(SECRET)) != first(**fields("another"))


def test_a_secret_argument_stays_one_word_through_the_presets_eval():
    fields = {"args": ["--key", SecretStr(SECRET)], "gpus": 1}
    sent = [arg.replace("$$", "$") for arg in first(**fields, image="vllm")["containers"][0]["args"]]
    env = secret_variables.data(Model(name="m", model="a/b", **fields))
    command = ["/bin/bash", "-c", """eval "printf '%s\\n' $@" """, "--", *sent]
    assert subprocess.check_output(command, text=True, env=env).splitlines() == ["--key", SECRET]


def test_the_kubelet_puts_a_secret_argument_into_a_predictors_command():
    (server,) = first(kind="InferenceService", args=[SecretStr(SECRET)])["containers"]
    assert server["args"][-1] == "$(NODE_TOPOLOGY_ARG_0)"
    assert "NODE_TOPOLOGY_ARG_0" in [one["name"] for one in server["env"] if "valueFrom" in one]


@pytest.mark.parametrize(("kind", "restarts"), [("InferenceService", True), ("LLMInferenceService", False)])
def test_a_new_size_annotation_counts_as_a_restart_where_kserve_copies_it_to_the_pods(kind, restarts):
    model = Model(name="m", model="a/b", kind=kind)
    before, after = (
        model_pods.serving(model, TopologyPolicy(), Images(), size=model_pods.Size(model.model, keys, None))
        for keys in "ab"
    )
    assert (model_pods.fingerprint(model, before) != model_pods.fingerprint(model, after)) == restarts
