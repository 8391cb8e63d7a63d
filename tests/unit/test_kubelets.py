"""Preflight's check of the kubelets, through the real kubectl, against a scripted API server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from node_topology.kube import kubelet
from node_topology.kube.cluster import Cluster, Target
from node_topology.preflight import kubelets
from node_topology.preflight.facts import Facts, Stack
from node_topology.sandbox import programs
from node_topology.sandbox.shapes import SHAPES, node
from node_topology.settings import load
from tests.reference import BASE, QWEN

GPU = "nvidia.com/gpu"
STATIC = {"cpuManagerPolicy": "static"}
SINGLE = {**STATIC, "topologyManagerPolicy": "single-numa-node"}
RESTRICTED = {**STATIC, "topologyManagerPolicy": "restricted"}
WHOLE_CORES = {**STATIC, "cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}
NUMA = {"feature.node.kubernetes.io/memory-numa": "true"}
THREADS = {"feature.node.kubernetes.io/cpu-hardware_multithreading": "true"}
SILENT = object()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        self.server.seen.append(path)
        page = self.server.pages.get(path, 404)
        if page is SILENT:
            self.server.ended.wait()
            return
        status, page = (page, {"message": "refused"}) if isinstance(page, int) else (200, page)
        data = (page if isinstance(page, str) else json.dumps(page)).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


@pytest.fixture(scope="module")
def server():
    with Server(("127.0.0.1", 0), Handler) as server:
        server.ended = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        config = {
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "contexts": [{"name": "x", "context": {"cluster": "c"}}],
            "current-context": "x",
        }
        with Cluster(Target(json.dumps(config)), kubectl=str(programs.find("kubectl"))) as server.cluster:
            yield server
        server.ended.set()
        server.shutdown()


@pytest.fixture
def check(server):
    """Each config is that of one worker with 64 CPUs and 8 GPUs. Returns the problems of one model."""

    def run(*configs, exported=None, labels=None, sockets=2, stack=None, **model):
        names = [f"w{number}" for number in range(1, len(configs) + 1)]
        nodes = [*SHAPES["kubeadm"][:3], *(node(name, labels=labels, devices={GPU: 8}) for name in names)]
        server.seen, server.pages = [], {"/api/v1/nodes": {"items": nodes}}
        for name, config in zip(names, configs, strict=True):
            page = {"kubeletconfig": config} if isinstance(config, dict) else config
            server.pages[f"/api/v1/nodes/{name}/proxy/configz"] = page
            metrics = f'machine_cpu_cores{{boot_id="a"}} 64\nmachine_cpu_sockets{{boot_id="a"}} {sockets}\n'
            server.pages[f"/api/v1/nodes/{name}/proxy/metrics/cadvisor"] = metrics
        if exported:
            items = [{"metadata": {"name": name}, **exported} for name in names]
            server.pages[kubelet.TOPOLOGIES.path()] = {"items": items}
        settings = load({**BASE, **(stack or {}), "models": [{**QWEN, **model}]})
        return list(kubelets.policies(Facts(settings, server.cluster, Stack("dev", list))))

    return run


def two_sockets(policy="none", *, gpus=True):
    """Each has 32 CPUs, of which the kubelet reserves one."""
    sizes = {"cpu": ("32", "31"), "memory": ("128Gi", "120Gi"), **({GPU: ("4", "4")} if gpus else {})}
    resources = [
        {"name": name, "capacity": whole, "allocatable": part} for name, (whole, part) in sizes.items()
    ]
    return {
        "attributes": [{"name": "topologyManagerPolicy", "value": policy}],
        "zones": [{"name": f"node-{number}", "type": "Node", "resources": resources} for number in (0, 1)],
    }


def pinned(cpu, **more):
    return {"exclusive_cpus": True, "cpu": cpu, **more}


def asked(server):
    return [path for path in server.seen if "/proxy/" in path]


def test_no_kubelet_is_asked_unless_a_model_needs_it(check, server):
    assert check(SINGLE, gpus=1) == []
    assert server.seen == []


def test_exclusive_cpus_that_would_pin_nothing_get_a_warning(check):
    (problem,) = check({"cpuManagerPolicy": "none"}, {}, **pinned(8))
    assert (problem.key, problem.warning) == ("models[0].exclusive_cpus", True)
    assert "would not be pinned on w1, w2" in problem.found
    assert "cpuManagerPolicy: static" in problem.fix
    (problem,) = check({}, STATIC, 403, **pinned(8))
    assert "on w1, where" in problem.found and "1 other node were not read" in problem.found
    assert "such as w2" in problem.fix
    assert check({}, STATIC, **pinned(8, node="w2")) == []


CASES = {
    "CPUs that fit a socket": (SINGLE, pinned(31), None),
    "a reserved CPU is missing": (SINGLE, pinned(32), "the most on offer is 31 cpu"),
    "more CPUs than a socket": (SINGLE, pinned(48), "wants 48 cpu within one NUMA node"),
    "CPUs that are not exclusive": (SINGLE, {"cpu": 48, "gpus": 4}, None),
    "more GPUs than a socket": (SINGLE, {"gpus": 8}, f"the most on offer is 4 {GPU}"),
    "memory that is not pinned": (SINGLE, pinned(8, memory="200Gi"), None),
    "pinned memory": ({**SINGLE, "memoryManagerPolicy": "Static"}, pinned(8, memory="200Gi"), "120Gi memory"),
    "best effort": ({**STATIC, "topologyManagerPolicy": "best-effort"}, pinned(48, gpus=8), None),
    "restricted, both on two sockets": (RESTRICTED, pinned(48, gpus=8), None),
    "restricted, CPUs on one and GPUs on two": (RESTRICTED, pinned(8, gpus=8), "8 cpu on 1"),
    "restricted, a whole socket with its reserved CPU": (RESTRICTED, pinned(32), "on offer is 31 cpu"),
    "half a core": (WHOLE_CORES, pinned(7), "7 CPUs are not a whole number of cores"),
    "whole cores": (WHOLE_CORES, pinned(8), None),
}


@pytest.mark.parametrize(("config", "model", "words"), CASES.values(), ids=CASES)
def test_a_pod_that_every_kubelet_would_reject_is_refused(check, config, model, words):
    problems = check(config, config, exported=two_sockets(), labels=THREADS, **model)
    assert [(one.key, one.warning) for one in problems] == [("models[0]", False)] * bool(words)
    assert all(words in one.found and "every node that could take it" in one.found for one in problems)


def test_gpus_that_belong_to_no_numa_node_go_with_any(check):
    assert check(SINGLE, exported=two_sockets(gpus=False), gpus=8) == []


def test_what_is_not_certain_is_a_warning(check):
    model = {"exported": two_sockets(), **pinned(48)}
    for problems in (
        check(SINGLE, STATIC, **model),
        check(SINGLE, 403, **model),
        check(SINGLE, stack={"preflight": {"check_fit": False}}, **model),
    ):
        assert [(one.warning, "would be rejected" in one.found) for one in problems] == [(True, True)]


def test_with_no_exporter_only_several_sockets_and_numa_nodes_make_it_certain(check):
    (refusal,) = check(SINGLE, labels=NUMA, **pinned(33))
    assert (
        not refusal.warning and "over half of the node's 64 cpu, and it has several sockets" in refusal.found
    )
    assert check(SINGLE, labels=NUMA, **pinned(32)) == []
    for (doubt,) in (
        check(SINGLE, **pinned(33)),
        check(SINGLE, labels=NUMA, sockets=1, **pinned(33)),
        check(SINGLE, labels=NUMA, gpus=8),
    ):
        assert doubt.warning and "may be rejected" in doubt.found


def test_an_exporter_answers_for_kubelets_that_may_not_be_asked(check):
    (problem,) = check(403, 403, exported=two_sockets("single-numa-node"), **pinned(48))
    assert not problem.warning


def test_kubelets_that_refuse_are_silent_or_answer_nonsense_are_passed_over(check, monkeypatch):
    monkeypatch.setattr(kubelet, "_SECONDS", 0.2)
    configs = (403, 500, SILENT, "<html>", "[]", '{"kubeletconfig": 1}')
    assert check(*configs, exported={"zones": [{"type": "Node", "resources": [{}]}]}, **pinned(48)) == []


def test_a_thousand_workers_cost_a_bounded_number_of_requests(check, server):
    (problem,) = check(*[{}] * 1000, **pinned(8))
    assert len(asked(server)) == kubelet.MOST_ASKED
    assert f"{1000 - kubelet.MOST_ASKED} other nodes were not read" in problem.found
