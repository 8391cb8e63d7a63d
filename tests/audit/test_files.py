import gzip
import json
import random
import tracemalloc

import pytest
import yaml
from click.testing import CliRunner

from node_topology.cli import main
from node_topology.kube.saved import MOST_BYTES, read_objects
from tests.audit.build import control_plane, pod, worker
from tests.audit.test_causes import CASES

NODES, PODS = [control_plane(), worker()], [pod()]
LIST = {"apiVersion": "v1", "items": NODES + PODS, "kind": "List", "metadata": {"resourceVersion": ""}}
JSON, YAML = json.dumps(LIST, indent=4), yaml.safe_dump(LIST)


def kindless(items):
    return [
        {key: value for key, value in item.items() if key not in ("kind", "apiVersion")} for item in items
    ]


@pytest.fixture
def status(tmp_path):
    def run(*contents):
        paths = [tmp_path / f"saved-{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        arguments = ["status", "--output", "json", "--from", *map(str, paths)]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return run


SAME = {
    "yaml": [YAML],
    "typed lists": [
        json.dumps({"kind": "NodeList", "items": kindless(NODES)}),
        json.dumps({"items": kindless(PODS), "kind": "PodList"}),
    ],
    "no kind at all": [json.dumps({"items": kindless(NODES + PODS)})],
    "no kind in yaml": [yaml.safe_dump({"items": NODES + PODS})],
    "array": [json.dumps(NODES + PODS)],
    "lists in an array": [json.dumps([LIST])],
    "bare objects": [json.dumps(item) for item in NODES + PODS],
    "json lines": ["\n".join(map(json.dumps, NODES + PODS))],
    "yaml documents": ["# saved\n---\n" + yaml.safe_dump_all(NODES + PODS) + "---\n"],
    "appended yaml": ["".join(map(yaml.safe_dump, NODES + PODS))],
    "given twice": [JSON, YAML],
    "other kinds": [JSON, json.dumps({"kind": "Service", "metadata": {"name": "web"}})],
    "another group's nodes": [JSON, json.dumps({**worker("x"), "apiVersion": "longhorn.io/v1beta2"})],
    "another group's list of nodes": [
        JSON,
        json.dumps({"apiVersion": "longhorn.io/v1", "kind": "NodeList", "items": kindless([worker("x")])}),
    ],
    "a kind as typed": [YAML.replace("kind: Pod", "kind: pod")],
    "an empty list too": [JSON, '{"kind": "List", "items": null}', '{"items": []}'],
    "byte-order mark": [JSON.encode("utf-8-sig")],
    "powershell json": [JSON.replace("\n", "\r\n").encode("utf-16")],
    "powershell yaml": [YAML.replace("\n", "\r\n").encode("utf-16")],
    "utf-16 with no mark": [JSON.encode("utf-16-be")],
    "a whole character in halves": [JSON.replace("synthetic", "\\ud83d\\ude00 \\\\ud800 x")],
    "utf-32": [YAML.encode("utf-32")],
    "unquoted condition": [YAML.replace("'True'", "True")],
    "quantities as numbers": [YAML.replace("500m", "0.5").replace("'16'", "16").replace("'4'", "4e0")],
}


@pytest.mark.parametrize("contents", SAME.values(), ids=SAME)
def test_every_way_of_saving_gives_the_same_report(status, contents):
    expected, result = status(JSON), status(*contents)
    assert json.loads(expected.stdout)["pods"][0]["cause"] == "movable"
    assert (result.exit_code, result.stdout) == (1, expected.stdout)


def test_standard_input():
    result = CliRunner().invoke(main, ["status", "--from", "-"], input=JSON)
    assert (result.exit_code, "default/web-1" in result.stdout) == (1, True)


def test_nodes_alone_with_nulls_and_no_conditions(status):
    bare = [{"metadata": node["metadata"], "spec": None, "status": None} for node in NODES]
    result = status(json.dumps({"items": bare}))
    assert result.exit_code == 0
    assert [(n["class"], n["state"]) for n in json.loads(result.stdout)["nodes"]] == [
        ("platform", "ready"),
        ("inference", "ready"),
    ]


def test_yaml_labels_stay_text_and_merges_work(tmp_path):
    (tmp_path / "nodes").write_text(
        "- &first {kind: Node, metadata: {name: 1, labels: {a: true, b: 010, c: 1.10, d: , e: no, f: 7}}}\n"
        "- {<<: *first, metadata: {name: two}}\n"
    )
    first, second = read_objects([tmp_path / "nodes"])
    assert first["metadata"] == {
        "name": "1",
        "labels": dict(zip("abcdef", ["true", "010", "1.10", "", "no", "7"], strict=True)),
    }
    assert second == {"kind": "Node", "metadata": {"name": "two"}}


REFUSED = {
    "empty": ("", "it is empty"),
    "wide table": ("NAME   STATUS   ROLES\ncp     Ready    control-plane\n", "it is a table"),
    "table with no header": ("cp   Ready   control-plane\n", "neither JSON nor YAML"),
    "describe": ("Name:    cp\nRoles:   control-plane\n", "kubectl describe"),
    "cut-off json": (JSON[:-200], "cut off"),
    "cut-off yaml": (YAML[: YAML.index("    nodeName")], "cut off"),
    "broken json": (JSON.replace('"Node",', '"Node"', 1), '"Node" "metadata"'),
    "trailing comma": ('{"items": [{"kind": "Node",}]}', "not valid JSON"),
    "broken yaml": ("items:\n- metadata: {name: a}\n c: d\n", "line 3"),
    "compressed": (gzip.compress(JSON.encode()), "unpack it"),
    "something else": ('{"name": "left-pad"}', "no metadata.name"),
    "refusal": ('{"kind": "Status", "message": "nodes is forbidden"}', "nodes is forbidden"),
    "pods alone": (json.dumps(PODS), "no nodes"),
    "quantity": (JSON.replace("16Gi", "16GB"), "Node cp cannot be read: '16GB'"),
    "snake_case": (JSON.replace("nodeName", "node_name"), "snake_case, such as node_name"),
    "a kind in other letters": (JSON.replace('"Pod"', '"P\u043ed"'), "plain letters"),
    "first half of a character": (JSON.replace("web-1", "web\\ud800"), "lone surrogate"),
    "second half of a character": (JSON.replace("web-1", "web\\udc00"), "lone surrogate"),
    "half a character in yaml": (YAML.replace("web-1", '"web\\ud800"'), "invalid Unicode"),
    "a dump cut off in a log": (JSON + "\n==== START logs for container a of pod b/c ====\n", "cut off"),
    "a long string, often": (f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 3000}]\n", "aliases"),
    "deep": ("[" * 100_000 + "]" * 100_000, "nested too deeply"),
    "aliases": (
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
        "aliases",
    ),
}


@pytest.mark.parametrize(("content", "reason"), REFUSED.values(), ids=REFUSED)
def test_refusals_give_the_cause_and_the_fix(status, content, reason):
    result = status(content)
    assert (result.exit_code, result.stdout) == (2, "")
    assert reason in result.stderr
    assert "kubectl get" in result.stderr


def test_a_missing_file_and_one_past_the_limit(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(MOST_BYTES + 1)
    for name, reason in (("huge", "over the limit of 4 GiB"), ("absent", "No such file")):
        result = CliRunner().invoke(main, ["status", "--from", str(tmp_path / name)])
        assert (result.exit_code, reason in result.stderr) == (2, True)


def test_json_cut_at_any_point_is_refused(status):
    text = json.dumps({"items": NODES[:1], "flag": False, "number": -1.5e3, "text": "\u00e9\U0001f600"})
    for length in range(1, len(text), 3):
        assert "cut off" in status(text[:length]).stderr, text[:length]


LOG = "==== START logs for container a of pod b/c ====\n{}==== END logs for container a of pod b/c ====\n"


@pytest.mark.parametrize(
    "dump", [json.dumps, lambda item: "---\n" + yaml.safe_dump(item)], ids=["json", "yaml"]
)
@pytest.mark.parametrize(
    "log", ["", "no newline", '{"kind": "Pod"\n\0\\ud800 x\n', "long\n" * 200_000], ids=len
)
def test_the_logs_in_a_cluster_info_dump_are_skipped(status, dump, log):
    nodes, pods = ({"kind": f"{k}List", "items": kindless(v)} for k, v in (("Node", NODES), ("Pod", PODS)))
    text = (
        f"{dump(nodes)}\n{LOG.format(log) * 2}{dump(pods)}\n{LOG.format(log)}Cluster info dumped to stdout\n"
    )
    assert status(text).stdout == status(JSON).stdout != ""


def typed(kind, items):
    return json.dumps({"kind": f"{kind}List", "apiVersion": "v1", "items": kindless(items)})


FOLDERS = {
    "dump": {
        "nodes.json": typed("Node", NODES),
        "default/pods.json": typed("Pod", PODS),
        "default/events.json": typed("Event", []),
        "default/web-1/logs.txt": "started",
    },
    "support bundle": {
        "version.yaml": "apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\nspec: {}\n",
        "analysis.json": '[{"name": "a"}]',
        "cluster-resources/nodes.json": json.dumps(kindless(NODES)),
        "cluster-resources/pods/default.json": typed("Pod", PODS),
        "cluster-resources/pods/shop-errors.json": '["forbidden"]',
        "cluster-resources/priorityclasses.json": '[{"metadata": {"name": "no-node"}, "value": 1}]',
    },
    "must-gather": {
        **{f"image/cluster-scoped-resources/core/nodes/{n}.yaml": yaml.safe_dump(NODES[n]) for n in (0, 1)},
        "image/namespaces/default/core/pods.yaml": yaml.safe_dump({"items": PODS, "kind": "PodList"}),
        "image/namespaces/default/pods/web-1/web-1.yaml": yaml.safe_dump(PODS[0]),
        "image/monitoring/rules.json": "{not json",
    },
}


def folder_status(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return CliRunner().invoke(main, ["status", "-o", "json", "--from", str(folder)], catch_exceptions=False)


@pytest.mark.parametrize("files", FOLDERS.values(), ids=FOLDERS)
def test_a_folder_gives_the_same_report(status, tmp_path, files):
    assert folder_status(tmp_path / "folder", files).stdout == status(JSON).stdout != ""


@pytest.mark.parametrize(
    ("name", "content"),
    [("shop/pods.json", ""), ("pods/shop.json", '{"items": [{'), ("all.json", JSON[:-200])],
)
def test_a_damaged_file_of_pods_in_a_folder_is_not_passed_over(tmp_path, name, content):
    result = folder_status(tmp_path, {**FOLDERS["dump"], name: content})
    assert (result.exit_code, name in result.stderr) == (2, True)


def test_no_damage_to_a_field_gives_a_traceback(status):
    def places(value):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    rng, codes = random.Random(0), set()
    for objects, _ in list(CASES.values()) * 15:
        damaged = json.loads(json.dumps([worker(), *objects]))
        parent, key = rng.choice(list(places(damaged)))
        parent[key] = rng.choice(
            [None, 0, -1, True, "text", [], {}, [None], ["text"], {"a": None}, {"a": {}}]
        )
        codes.add(status(json.dumps(damaged)).exit_code)
    assert codes == {0, 1, 2}


@pytest.mark.parametrize(
    "dump", [json.dumps, lambda item: yaml.safe_dump(item, width=10**6)], ids=["json", "yaml"]
)
def test_a_long_list_is_never_held_whole(tmp_path, dump):
    item = {"kind": "Node", "metadata": {"name": "n", "annotations": {"padding": "x" * 50_000}}}
    before, one, after = dump({"items": [item]}).partition(dump(item) if dump is json.dumps else dump([item]))
    (tmp_path / "long").write_text(before + ("," * (dump is json.dumps)).join([one] * 600) + after)
    tracemalloc.start()
    try:
        count = sum(1 for _ in read_objects([tmp_path / "long"]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 600
    assert peak < (tmp_path / "long").stat().st_size / 3
