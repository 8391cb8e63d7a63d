"""Preflight against a real API server. It is plain Python, so these need no Pulumi run."""

import json
import socket
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from node_topology import workloads
from node_topology.errors import ProblemsError
from node_topology.kube import kinds
from node_topology.kube.cluster import Cluster, ClusterError, Target
from node_topology.nodes import labelling, published
from node_topology.plan import make_plan
from node_topology.preflight.facts import Stack
from node_topology.records import installation
from node_topology.records.state import State
from node_topology.sandbox.shapes import SHAPES, node
from node_topology.settings import load
from tests.reference import BASE, CONTROL_PLANE, QWEN, SMOL
from tests.stack.project import contents

pytestmark = pytest.mark.sandbox

CONFIG = {**BASE, "keycloak": {"admin_console": False}, "gateways": {"model_hosts": False}}
WORKERS = SHAPES["kubeadm"][3:]
STORAGE = "/apis/storage.k8s.io/v1/storageclasses/standard"


@pytest.fixture
def cluster(sandbox, monkeypatch):
    monkeypatch.setenv("PATH", sandbox.env()["PATH"])
    with sandbox.cluster() as client:
        yield client
        for path in (installation.PATH, published.PATH):
            client.delete(path)


@pytest.fixture
def check(cluster):
    """Preflight on these nodes: (errors, warnings), each as text by key."""

    def run(nodes="kubeadm", **config):
        cluster.delete("/api/v1/nodes")
        for one in SHAPES[nodes] if isinstance(nodes, str) else nodes:
            cluster.create("/api/v1/nodes", one)
        return findings(cluster, **config)

    return run


@pytest.fixture
def add(cluster):
    """Creates an object for this test, and its namespace for the module."""
    with ExitStack() as stack:

        def create(kind, namespace, name, status=None, **fields):
            if namespace:
                label(cluster, namespace, None)
            cluster.create(kind.path(namespace), {"metadata": {"name": name}, **fields})
            stack.callback(cluster.delete, kind.path(namespace, name))
            if status:
                cluster.patch(f"{kind.path(namespace, name)}/status", {"status": status})

        yield create


def label(cluster, namespace, level):
    """Gives a namespace, new or not, a Pod Security level or none."""
    labels = {"pod-security.kubernetes.io/enforce": level} if level else {}
    body = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}}
    cluster.apply(kinds.NAMESPACE.path(name=namespace), body)


def plan(cluster, state=None, preview=False, **config):
    return make_plan(load({**CONFIG, **config}), cluster, Stack("dev", lambda: state, preview))


def findings(cluster, **config):
    try:
        problems = plan(cluster, **config).warnings
    except ProblemsError as error:
        problems = error.problems
    errors, warnings = {}, {}
    for problem in problems:
        found = warnings if problem.warning else errors
        found[problem.key] = found.get(problem.key, "") + str(problem)
    return errors, warnings


def small_server(cpu=2, taints=()):
    return node("cp", cpu=cpu, labels={CONTROL_PLANE: ""}, taints=taints)


def test_a_healthy_cluster_has_no_findings_and_is_not_written_to(check, cluster):
    assert check() == ({}, {})
    before = contents(cluster)
    plan(cluster)
    assert contents(cluster) == before


def test_what_an_older_stack_publishes_by_default_is_warned_of(check):
    assert check(keycloak={}, gateways={})[1].keys() == {"keycloak.admin_console", "gateways.model_hosts"}


def test_a_kubernetes_that_envoy_gateway_does_not_support_is_a_warning(check, cluster, monkeypatch):
    real_get = cluster.get
    old = {"gitVersion": "v1.32.9"}
    monkeypatch.setattr(
        cluster, "get", lambda path, **more: old if path == "/version" else real_get(path, **more)
    )
    errors, warnings = check()
    assert not errors and "1.33 or later" in warnings["cluster"]


def test_everything_is_reported_at_once(check, cluster, monkeypatch):
    real_get = cluster.get
    monkeypatch.setattr(
        cluster,
        "get",
        lambda path, **more: {"gitVersion": "v1.29.4-eks"} if path == "/version" else real_get(path, **more),
    )
    default = {"storageclass.kubernetes.io/is-default-class": "false"}
    cluster.patch(STORAGE, {"metadata": {"annotations": default}})
    try:
        errors, warnings = check(
            [small_server(16, ["odd:NoSchedule"]), *WORKERS],
            topology={
                "inference": {"nodes": ["worker-1", "wroker-2"], "priority_class": "system-node-critcal"}
            },
            models=[
                {**QWEN, "cpu": 96},
                {**QWEN, "name": "b", "node": "worker-33"},
                {**QWEN, "name": "c", "model": "pvc://x"},
            ],
        )
    finally:
        cluster.patch(STORAGE, {"metadata": {"annotations": dict.fromkeys(default, "true")}})
    assert "1.32" in errors["cluster"]
    assert "Set it to one of standard" in errors["postgresql.storage_class"]
    assert "Did you mean worker-2?" in errors["topology.inference.nodes"]
    assert "system-node-critical?" in errors["topology.inference.priority_class"]
    assert "fits on no node: it needs 96 cpu" in errors["models[0]"]
    assert "worker-3?" in errors["models[1].node"]
    assert "llm-services/x" in errors["models[2].model"]
    assert "{key: odd}" in warnings["topology.platform.tolerations"]


def test_a_platform_that_does_not_fit_warns_when_soft_and_fails_when_strict(check):
    nodes = [small_server(), *WORKERS]
    errors, warnings = check(nodes)
    assert not errors and "will spill" in warnings["topology.platform"]
    assert "would stay Pending" in check(nodes, topology={"enforcement": "strict"})[0]["topology.platform"]


@pytest.mark.parametrize(("models", "key"), [([QWEN], "models[0]"), ([], "models")])
def test_a_tainted_single_node_is_caught(check, models, key):
    assert f"kubectl taint node node-1 {CONTROL_PLANE}-" in check("single-tainted", models=models)[0][key]
    assert check("single", models=models) == ({}, {})


def test_a_cluster_that_autoscales_can_override_the_fit_check(check):
    errors, warnings = check(models=[{**QWEN, "gpus": 1}], preflight={"check_fit": "off"})
    assert not errors and "nvidia.com/gpu" in warnings["models[0]"]


def test_an_empty_class_shows_the_config_that_chooses_and_refuses_strict(check):
    errors, warnings = check("eks")
    assert not errors and "'topology.platform.nodes[0]' worker-1" in warnings["topology.platform"]
    for mode in ("strict", "bounded"):
        assert "Pending" in check("eks", topology={"enforcement": mode})[0]["topology.enforcement"]
    assert check("eks", topology={"enforcement": "strict", "platform": {"nodes": ["worker-1"]}}) == ({}, {})


def test_sampling_warns_on_a_large_cluster(check):
    nodes = [*SHAPES["kubeadm"], *(node(f"n{number}") for number in range(95))]
    assert "only a sample" in check(nodes)[1]["topology.enforcement"]
    assert "topology.enforcement" not in check(nodes, topology={"enforcement": "bounded"})[1]


def test_a_chosen_node_that_has_left_is_no_error_and_changes_no_rule(check, cluster):
    topology = {"platform": {"nodes": ["cp-1", "worker-1"]}}
    check(topology=topology)
    installed = plan(cluster, topology=topology).policy
    cluster.apply(published.PATH, installed.published().config_map())
    cluster.delete("/api/v1/nodes/worker-1")
    later = plan(cluster, topology=topology)
    assert later.policy == installed and installed.layout.platform_outside_control_plane
    assert [problem.found for problem in later.warnings] == ['"worker-1" has left the cluster']
    assert not plan(
        cluster, topology={"platform": {"nodes": ["cp-1"]}}
    ).policy.layout.platform_outside_control_plane


def test_no_nodes_is_an_error(check):
    with pytest.raises(ClusterError, match="has no nodes"):
        check([])


def test_labelling_never_creates_a_node_that_has_left(check, cluster, monkeypatch):
    check()
    policy = plan(cluster).policy
    listed = labelling.discover(cluster)
    cluster.delete("/api/v1/nodes/worker-1")
    monkeypatch.setattr(labelling, "discover", lambda _: listed)
    labelling.apply(cluster, policy.published(), policy.node_marks(), "both")
    labelled = cluster.items("/api/v1/nodes", labels="workload-class")
    assert len(list(labelled)) == 5 and not cluster.find("/api/v1/nodes/worker-1")


def test_missing_rights_are_named(check, sandbox):
    check()
    config = json.loads(sandbox.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "nobody"
    with Cluster(Target(json.dumps(config))) as limited:
        errors, _ = findings(limited)
    assert "patch nodes" in errors["cluster"] and "cluster-admin" in errors["cluster"]


def test_an_unreachable_cluster_or_unknown_context_gets_the_cause(cluster, sandbox):
    with pytest.raises(ClusterError, match=r"No cluster is named.*nowhere"):
        Cluster(Target(str(sandbox.kubeconfig), "nowhere"))
    config = json.loads(sandbox.kubeconfig.read_text())
    with socket.socket() as ours:  # bound and not listening, so it refuses
        ours.bind(("127.0.0.1", 0))
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{ours.getsockname()[1]}"
        with (
            Cluster(Target(json.dumps(config))) as gone,
            pytest.raises(ClusterError, match=r"unreachable.*refused"),
        ):
            plan(gone)


def test_another_stacks_install_and_a_missing_borrowed_service_are_errors(check, cluster):
    installation.Record("production").write(cluster)
    errors, _ = check(kserve={"install": False})
    assert "the stack production" in errors["cluster"] and "has no CRD" in errors["kserve.install"]


def test_only_an_unused_metallb_of_our_own_can_be_turned_off(check, cluster):
    installation.Record("dev", ("metallb", "cert_manager")).write(cluster)
    errors, warnings = check(metallb={"install": False}, cert_manager={"install": False})
    assert errors.keys() == {"cert_manager.install"} and "uninstall" in warnings["metallb.install"]


def test_a_pending_release_is_rolled_back_and_one_unknown_to_the_state_loses_its_records(check, cluster):
    check()
    label(cluster, "kserve", None)
    records = {
        "a1": ("kserve", "deployed"),
        "a2": ("kserve", "pending-upgrade"),
        "b1": ("llmisvc", "deployed"),
        "c1": ("kserve-crd", "deployed"),
    }
    for name, (release, status) in records.items():
        labels = {"owner": "helm", "name": release, "status": status, "version": name[1]}
        cluster.create("/api/v1/namespaces/kserve/secrets", {"metadata": {"name": name, "labels": labels}})

    def holding(*releases):
        release = {"type": "kubernetes:helm.sh/v3:Release", "outputs": {"status": {"revision": 1}}}
        begin = {"type": "pulumi-python:dynamic/node-topology:Checkpoint", "id": "begin", "urn": "begin"}
        return State([begin, *({**release, "id": f"kserve/{one}", "urn": f"urn::{one}"} for one in releases)])

    assert "did not install" in findings(cluster, state=State())[0]["kserve.install"]
    begun = ("kserve", "kserve/kserve", "kserve/llmisvc", "kserve/kserve-crd")
    installation.Record("dev", begun, finished=("kserve/kserve",)).write(cluster)
    repairs = plan(cluster, holding("kserve", "kserve-crd")).repairs
    assert repairs.first.roll_back == {"kserve/kserve": (1, [])} and repairs.due == {"kserve/kserve"}
    assert [item.name for item in repairs.first.delete] == ["b1"]
    cluster.delete("/api/v1/namespaces/kserve/secrets")
    errors, _ = findings(cluster, state=holding("kserve"))
    assert "`pulumi refresh --yes --target=urn::kserve`" in errors["helm"]


def test_a_certificate_must_match_its_key_and_cover_both_hosts(check):
    def pair(*hosts):
        key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name([]), datetime.now(UTC)
        builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=90))
        signed = builder.add_extension(x509.SubjectAlternativeName(map(x509.DNSName, hosts)), True).sign(
            key, hashes.SHA256()
        )
        private = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return {
            "certificate": signed.public_bytes(serialization.Encoding.PEM).decode(),
            "key": private.decode(),
        }

    good = pair("ai.example.com", "*.ai.example.com")
    assert check(tls=good) == ({}, {})
    errors, _ = check(tls={**pair("ai.example.com"), "key": good["key"]})
    assert "not auth.ai.example.com" in errors["tls.certificate"] and "tls.key" in errors


def sized(name, cpu, memory, **more):
    return {**QWEN, "name": name, "cpu": cpu, "memory": memory, **more}


def servers_and(*sizes):
    workers = (node(f"w{i}", cpu=cpu, memory=memory) for i, (cpu, memory) in enumerate(sizes))
    return [*SHAPES["kubeadm"][:3], *workers]


def test_a_model_is_refused_only_if_it_cannot_fit(check):
    uneven = servers_and((8, "64Gi"), (16, "32Gi"))
    assert check(uneven, models=[sized("a", 8, "8Gi"), sized("b", 4, "48Gi")]) == ({}, {})

    even = servers_and((10, "64Gi"), (10, "64Gi"))
    errors, warnings = check(
        even, models=[sized(f"m{i}", n, "8Gi") for i, n in enumerate((4, 4, 3, 3, 3, 3))]
    )
    assert not errors and "may stay Pending" in warnings["models[5]"]  # 4+3+3 twice would fit
    errors, _ = check(even, models=[sized(name, 6, "8Gi") for name in "abc"])
    assert "c fits on no node: it needs 6 cpu, and the best node, w0, has 4 cpu free" in errors["models[2]"]


def test_a_field_that_a_chart_lacks_is_mentioned_only_when_the_placement_changes(check, cluster):
    topology = {"priority": {"enabled": True}}
    assert "Fix" not in check(topology=topology)[1]["topology.priority"]
    installation.Record("dev", fingerprint=plan(cluster, topology=topology).install.fingerprint).write(
        cluster
    )
    assert findings(cluster, topology=topology) == ({}, {})


def test_the_private_ca_cannot_be_named_as_ones_own_issuer(check):
    errors, _ = check(tls={"issuer": "node-topology-ca"})
    assert (
        "removed as soon as tls.issuer is set" in errors["tls.issuer"]
        and "Create" not in errors["tls.issuer"]
    )


def test_a_required_spread_needs_its_label_on_some_node(check, cluster):
    rules = {"spread": [{"topology_key": "example.com/rack", "when_unsatisfiable": "DoNotSchedule"}]}
    assert "example.com/rack" in check(topology={"inference": rules})[0]["topology.inference.spread"]
    near = {"pod_affinity": {"required": [{"topology_key": "example.com/rack"}]}}
    errors, _ = findings(cluster, topology={"overrides": {"keycloak": near}})
    assert errors.keys() == {"topology.overrides.keycloak.pod_affinity"}
    cluster.patch("/api/v1/nodes/worker-1", {"metadata": {"labels": {"example.com/rack": "a"}}})
    assert findings(cluster, topology={"inference": rules}) == ({}, {})


def test_a_limit_range_that_refuses_our_pods_is_found_by_a_dry_run(check, cluster, add):
    def limit(namespace, **rule):
        add(kinds.LIMIT_RANGE, namespace, "limits", spec={"limits": [{"type": "Container", **rule}]})

    limit("llm-services", default={"cpu": "1"})
    limit("inference-services", default={"cpu": "1"})  # a predictor has a limit of its own
    limit("postgresql", max={"memory": "512Mi"})
    limit("keycloak", default={"memory": "512Mi"})  # so has Keycloak, which preflight cannot see
    errors, warnings = check()
    assert errors.keys() == {"models[0]", "topology.platform"}
    assert "must be less than or equal to cpu limit of 1" in errors["models[0]"]
    assert "LimitRange limits" in errors["models[0]"]
    assert (
        "keycloak-db" in errors["topology.platform"]
        and "unless they get limits" in warnings["topology.platform"]
    )
    assert not list(cluster.items("/api/v1/pods"))


def test_a_quota_is_held_against_all_new_pods_together(check, cluster, add):
    hard = {"requests.cpu": "20", "limits.ephemeral-storage": "1Ti"}
    add(
        kinds.QUOTA,
        "llm-services",
        "team",
        {"hard": hard, "used": dict.fromkeys(hard, "0")},
        spec={"hard": hard},
    )
    assert check(models=[{**QWEN, "replicas": 2}]) == ({}, {})
    errors, _ = findings(cluster, models=[{**QWEN, "replicas": 3}])
    assert "allows requests.cpu of 20" in errors["models[0]"] and "needs at least 25" in errors["models[0]"]

    hard = {"limits.cpu": "100"}
    add(
        kinds.QUOTA,
        "llm-services",
        "limits",
        {"hard": hard, "used": {"limits.cpu": "0"}},
        spec={"hard": hard},
    )
    assert "must specify limits.cpu" in findings(cluster, models=[QWEN])[0]["models[0]"]


def test_a_pod_security_level_that_refuses_our_pods_is_named_with_its_command(check, cluster, monkeypatch):
    large = [{**QWEN, "workers": 1}, SMOL]
    try:
        label(cluster, "llm-services", "baseline")
        assert check() == ({}, {})
        text = findings(cluster, models=large)[0]["cluster"]
        assert (
            "namespace llm-services pod-security.kubernetes.io/enforce=privileged" in text and "qwen" in text
        )
        label(cluster, "llm-services", "restricted")
        assert findings(cluster) == ({}, {})
        label(cluster, "metallb-system", "baseline")
        assert "metallb-speaker" in findings(cluster)[0]["cluster"]
    finally:
        label(cluster, "llm-services", None)
        label(cluster, "metallb-system", "privileged")
    assert findings(cluster, models=large) == ({}, {})

    label(cluster, "like-talos", "baseline")  # its answers stand in for those of a default level
    ask = cluster.dry_run
    monkeypatch.setattr(cluster, "dry_run", lambda _, pod: ask(kinds.POD.path("like-talos"), pod))
    assert (
        "the cluster's default is the Pod Security level baseline"
        in findings(cluster, models=large)[0]["cluster"]
    )


def test_a_storage_driver_must_run_where_the_database_will(check, cluster, add):
    def driver_on(name):
        add(kinds.CSI_NODE, "", name, spec={"drivers": [{"name": "rbd.csi.ceph.com", "nodeID": name}]})

    add(kinds.STORAGE_CLASS, "", "ceph", provisioner="rbd.csi.ceph.com")
    ceph = {"postgresql": {"storage_class": "ceph"}}
    driver_on("worker-1")
    text = check(**ceph)[0]["postgresql.storage_class"]
    assert "does not run on cp-1, cp-2, cp-3" in text and f"tolerate {CONTROL_PLANE}" in text
    pinned = {"overrides": {"postgresql": {"node_selector": {"kubernetes.io/hostname": "worker-1"}}}}
    assert not findings(cluster, **ceph, topology=pinned)[0]
    driver_on("cp-1")
    errors, warnings = findings(cluster, **ceph)
    assert not errors and "cp-2, cp-3" in warnings["postgresql.storage_class"]


def test_a_single_node_claim_cannot_serve_several_nodes(check, cluster, add):
    for name, mode in (("one", "ReadWriteOnce"), ("pod", "ReadWriteOncePod"), ("many", "ReadOnlyMany")):
        spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}
        add(kinds.CLAIM, "llm-services", name, spec=spec)

    def two(claim, cpu, **more):
        return [sized("m", cpu, "16Gi", model=f"pvc://{claim}/m", replicas=2, **more)]

    assert "no node is large enough" in check(models=two("one", 40))[0]["models[0].model"]
    assert "only one pod" in findings(cluster, models=two("pod", 4))[0]["models[0].model"]
    errors, warnings = findings(
        cluster, models=[sized(name, 4, "16Gi", model="pvc://one/m") for name in "ab"]
    )
    assert not errors and "2 pods of a, b" in warnings["models[0].model"]
    assert findings(cluster, models=two("one", 4, node="worker-1")) == ({}, {})
    assert findings(cluster, models=two("many", 40)) == ({}, {})


def test_gpus_that_dra_serves_are_counted(check, cluster, add, monkeypatch):
    pool = {"name": "worker-1", "generation": 1, "resourceSliceCount": 1}
    devices = [{"name": "gpu-0"}, {"name": "gpu-1"}]
    spec = {"driver": "gpu.nvidia.com", "nodeName": "worker-1", "pool": pool, "devices": devices}
    check()
    add(kinds.RESOURCE_SLICE, "", "gpus", spec=spec)
    assert "nvidia.com/gpu" in findings(cluster, models=[{**QWEN, "gpus": 2}])[0]["models[0]"]

    items = cluster.items  # the sandbox's Kubernetes drops this field, which is on from 1.36
    served = [{"spec": {"extendedResourceName": "nvidia.com/gpu"}}]
    monkeypatch.setattr(
        cluster,
        "items",
        lambda path, **more: served if path == kinds.DEVICE_CLASS.path() else items(path, **more),
    )
    assert findings(cluster, models=[{**QWEN, "gpus": 2}]) == ({}, {})
    assert (
        "worker-1, has 2 nvidia.com/gpu free"
        in findings(cluster, models=[{**QWEN, "gpus": 3}])[0]["models[0]"]
    )


def test_a_preview_passes_on_read_rights_and_an_up_does_not(check, sandbox, add):
    check()
    add(
        kinds.CLUSTER_ROLE,
        "",
        "reader",
        rules=[{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}],
    )
    role, user = {"kind": "ClusterRole", "name": "reader"}, {"kind": "User", "name": "ci"}
    add(kinds.CLUSTER_ROLE_BINDING, "", "reader", roleRef=role, subjects=[user])
    config = json.loads(sandbox.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "ci"
    with Cluster(Target(json.dumps(config))) as reader:
        assert [problem.code for problem in plan(reader, preview=True).warnings] == ["no-rights"]
        assert "patch nodes" in findings(reader)[0]["cluster"]


def test_a_runtime_class_must_exist(check, cluster, add):
    models = [{**QWEN, "runtime_class": "nvidia"}]
    assert 'no RuntimeClass "nvidia"' in check(models=models)[0]["models[0].runtime_class"]
    add(kinds.RUNTIME_CLASS, "", "nvidia", handler="nvidia")
    assert findings(cluster, models=models) == ({}, {})


def test_another_dns_domain_must_be_named(check, cluster, add):
    corefile = (
        ".:53 {\n    errors\n    kubernetes corp.internal. in-addr.arpa ip6.arpa {\n  pods insecure\n }\n}"
    )
    add(kinds.CONFIG_MAP, "kube-system", "rke2-coredns-rke2-coredns", data={"Corefile": corefile})
    assert "Set it to corp.internal." in check()[0]["cluster.domain"]
    assert (
        make_plan(
            load({**CONFIG, "cluster": {"domain": "corp.internal"}}), cluster, Stack("dev", State)
        ).warnings
        == []
    )


def test_k3s_must_run_without_servicelb(check, cluster):
    def started_with(*arguments):
        notes = {"k3s.io/node-args": json.dumps(["server", *arguments])}
        cluster.patch("/api/v1/nodes/cp-1", {"metadata": {"annotations": notes}})
        return findings(cluster)

    check()
    assert "--disable=servicelb" in started_with("--cluster-init")[0]["metallb"]
    assert started_with("--disable", "servicelb") == ({}, {})


def test_a_waiting_service_must_not_take_a_gateways_address(start_sandbox, monkeypatch):
    sandbox = start_sandbox(without=["cloud_load_balancer"])
    monkeypatch.setenv("PATH", sandbox.env()["PATH"])
    with sandbox.cluster() as cluster:
        spec = {"type": "LoadBalancer", "ports": [{"port": 443}]}
        cluster.create(kinds.SERVICE.path("kube-system"), {"metadata": {"name": "traefik"}, "spec": spec})
        two = {"addresses": ["192.0.2.240/31"]}
        assert "kube-system/traefik" in findings(cluster, metallb=two)[0]["metallb.addresses"]
        assert findings(cluster, metallb={**two, "auto_assign": False}) == findings(cluster) == ({}, {})


def test_a_load_balancer_that_would_skip_the_proxies_nodes_gets_every_node(check, cluster):
    def policy(**config):
        return plan(cluster, **config).settings.gateways.external_traffic_policy

    check([small_server(16), *WORKERS])
    cloud = {"metallb": {"install": False}}
    assert policy(**cloud) is None
    excluded = {"node.kubernetes.io/exclude-from-external-load-balancers": ""}
    cluster.patch("/api/v1/nodes/cp", {"metadata": {"labels": excluded}})
    assert (policy(metallb={}), policy(**cloud)) == (None, "Cluster")
    assert policy(**cloud, gateways={"external_traffic_policy": "Local"}) == "Local"


@pytest.mark.parametrize("high_availability", [False, True])
def test_a_new_gateways_address_stays_put_and_a_running_one_keeps_its_policy(
    check, cluster, add, high_availability
):
    def outcome(**config):
        made = plan(cluster, high_availability=high_availability, **config)
        warned = "gateways.external_traffic_policy" in {one.key for one in made.warnings}
        return made.settings.gateways.external_traffic_policy, warned

    check([small_server(16), *WORKERS])
    assert outcome() == ("Cluster", False)
    assert outcome(metallb={}) == (None, False)
    spec = {"type": "NodePort", "externalTrafficPolicy": "Local", "ports": [{"port": 443}]}
    metadata = {"name": "proxy", "labels": dict(workloads.AI_PROXY.labels)}
    add(kinds.SERVICE, "default", "proxy", metadata=metadata, spec=spec)
    assert outcome() == (None, high_availability)
    assert outcome(gateways={"external_traffic_policy": "Local"}) == ("Local", False)
    cluster.patch(kinds.SERVICE.path("default", "proxy"), {"spec": {"externalTrafficPolicy": "Cluster"}})
    assert outcome() == ("Cluster", False)


def define(cluster, eventually, kind):
    version = {"name": "v1", "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": kind.group, "scope": "Cluster", "names": {"kind": kind.name, "plural": kind.plural}}
    name = f"{kind.plural}.{kind.group}"
    cluster.create(kinds.CRD.path(), {"metadata": {"name": name}, "spec": {**spec, "versions": [version]}})
    eventually(lambda: cluster.find(kind.path()) and cluster.find(f"/apis/{kind.group}"))
    return kinds.CRD.path(name=name)


def test_an_acme_issuer_needs_a_dns_solver(check, cluster, eventually):
    check()
    crd, kind = define(cluster, eventually, kinds.CLUSTER_ISSUER), kinds.CLUSTER_ISSUER
    for solver in ("http01", "dns01"):
        body = {"metadata": {"name": solver}, "spec": {"acme": {"solvers": [{solver: {}}]}}}
        cluster.create(kind.path(), {"apiVersion": kind.api_version, "kind": kind.name, **body})
    assert "port 80" in findings(cluster, tls={"issuer": "http01"})[0]["tls.issuer"]
    assert findings(cluster, tls={"issuer": "dns01"}) == ({}, {})
    cluster.delete(crd)


def test_credentials_that_no_pod_could_use_and_an_untested_version_are_named(check):
    errors, warnings = check(
        images={"pull_secret": '{"auths": {"registry.example.com": {}}, "credsStore": "desktop"}'},
        keycloak={"install": False, "url": "https://sso.example.com", "ca_certificate": "ca.crt"},
        kserve={"version": "v0.21.0"},
    )
    assert errors.keys() == {"images.pull_secret", "keycloak.ca_certificate"}
    assert "has not been tested" in warnings["kserve.version"]


def test_openshift_is_recognised_by_its_api(check, cluster, eventually):
    check()
    assert not plan(cluster).settings.cluster.openshift
    kind = kinds.Kind("security.openshift.io/v1", "SecurityContextConstraints", "securitycontextconstraints")
    crd = define(cluster, eventually, kind)
    assert plan(cluster).settings.cluster.openshift
    assert "add-scc-to-group" in findings(cluster)[1]["metallb.install"]
    cluster.delete(crd)
    eventually(lambda: not cluster.find(f"/apis/{kind.group}"))
