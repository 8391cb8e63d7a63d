import gzip
import json
import random
import tracemalloc

import pytest
import yaml
from click.testing import CliRunner

from node_topology.audit import files, json_stream
from node_topology.audit.files import read_objects
from node_topology.cli import main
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
    "a kind as typed": [YAML.replace("kind: Pod", "kind: pod")],
    "an empty list too": [JSON, '{"kind": "List", "items": null}', '{"items": []}'],
    "byte-order mark": [JSON.encode("utf-8-sig")],
    "powershell json": [JSON.replace("\n", "\r\n").encode("utf-16")],
    "powershell yaml": [YAML.replace("\n", "\r\n").encode("utf-16")],
    "utf-16 with no mark": [JSON.encode("utf-16-be")],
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
    "broken json": (JSON.replace('"Node",', '"Node"', 1), "line 7 is not valid JSON"),
    "trailing comma": ('{"items": [{"kind": "Node",}]}', "not valid JSON"),
    "broken yaml": ("items:\n- a: b\n c: d\n", "line 3"),
    "compressed": (gzip.compress(JSON.encode()), "unpack it"),
    "something else": ('{"name": "left-pad"}', "no metadata.name"),
    "refusal": ('{"kind": "Status", "message": "nodes is forbidden"}', "nodes is forbidden"),
    "pods alone": (json.dumps(PODS), "no nodes"),
    "quantity": (JSON.replace("16Gi", "16GB"), "Node cp cannot be read: '16GB'"),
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
        file.truncate(files.MOST_BYTES + 1)
    for name, reason in (("huge", "over the limit of 4 GiB"), ("absent", "No such file")):
        result = CliRunner().invoke(main, ["status", "--from", str(tmp_path / name)])
        assert (result.exit_code, reason in result.stderr) == (2, True)


def test_json_cut_at_any_point_is_refused(status):
    text = json.dumps({"items": NODES[:1], "flag": False, "number": -1.5e3, "text": "\u00e9\U0001f600"})
    for length in range(1, len(text), 3):
        assert "cut off" in status(text[:length]).stderr, text[:length]


def test_the_window_may_slide_anywhere():
    text = json.dumps(
        {"count": 123456, "items": NODES, "ratio": -1.5e-30, "flag": False, "text": "\U0001f600" * 3}
    )
    for size in range(1, 40):
        chunks = (text[start : start + size] for start in range(0, len(text), size))
        *items, end = json_stream.read_json(lambda _, chunks=chunks: next(chunks, ""))
        assert {**end.head, "items": [item.value for item in items]} == json.loads(text)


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
