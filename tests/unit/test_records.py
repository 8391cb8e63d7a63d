"""Each stored format opens as earlier releases wrote it, and a newer one asks for an upgrade."""

import base64
import gzip
import json
from types import SimpleNamespace

import pytest

from node_topology.errors import UserError
from node_topology.kube import kinds
from node_topology.records.installation import Record
from node_topology.records.inventory import Inventory, Item
from node_topology.records.state import State


def holding(**config_map):
    return SimpleNamespace(find=lambda _: {"metadata": {"name": "ours"}, **config_map})


def test_the_second_formats_inventory_keeps_what_guards_the_database():
    item = {"kind": list(kinds.DATABASE), "namespace": "postgresql", "name": "db", "component": "postgresql"}
    item |= {"asked": "1a", "version": "uid/1", "watched": {"/spec/affinity": {}}, "replicas": 0}
    stored = {
        "items": [item],
        "attempted": [],
        "database": ["pv-1"],
        "archive": "a",
        "repairs": {},
        "runs": 4,
    }
    packed = base64.b64encode(gzip.compress(json.dumps(stored).encode()))
    read = Inventory.read(holding(binaryData={"inventory.json.gz": packed}))
    assert list(read.items.values()) == [Item(kinds.DATABASE, "postgresql", "db", "postgresql")]
    assert (read.database, read.archive, read.runs, read.finished_run) == (("pv-1",), "a", 4, 0)


def test_a_record_with_no_version_opens():
    assert Record.read(holding(data={"stack": "dev", "services": "a b"})) == Record("dev", ("a", "b"))


@pytest.mark.parametrize("model", [Record, Inventory])
def test_a_newer_format_asks_for_an_upgrade_and_not_for_a_delete(model):
    with pytest.raises(UserError, match="Upgrade pulumi-node-topology") as refused:
        model.read(holding(data={"version": "4"}, binaryData={"other": ""}))
    assert "delete" not in str(refused.value).lower()


@pytest.mark.parametrize("script", ["echo 'error: no access' >&2; exit 1", "echo not json"])
def test_a_state_that_cannot_be_read_is_never_taken_for_empty(tmp_path, monkeypatch, script):
    (tmp_path / "pulumi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "pulumi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match="could not be read, so nothing was changed"):
        State.read("dev")
