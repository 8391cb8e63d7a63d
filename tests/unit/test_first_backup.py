"""The backup that an `up` takes ends the `up` with its cause, also where the operator would wait for ever."""

from types import SimpleNamespace

import pytest

from node_topology.errors import UserError
from node_topology.recovery import backups


def prove(monkeypatch, phases, archiving):
    phases = iter(phases)
    condition = {"type": "ContinuousArchiving", "status": archiving, "message": "no such bucket"}

    def get(path):
        return {"status": {"phase": next(phases)} if path == "backup" else {"conditions": [condition]}}

    monkeypatch.setattr(backups, "faults", lambda _: ["overdue"])
    monkeypatch.setattr(backups, "_has_sidecars", lambda _: True)
    monkeypatch.setattr(backups, "_start", lambda _: "backup")
    clock = SimpleNamespace(now=0)
    clock.monotonic, clock.sleep = (
        lambda: clock.now,
        lambda seconds: setattr(clock, "now", clock.now + seconds),
    )
    monkeypatch.setattr(backups, "time", clock)
    backups.prove(SimpleNamespace(get=get))
    return clock.now


def test_a_backup_whose_changes_cannot_be_archived_fails_within_minutes(monkeypatch):
    with pytest.raises(UserError, match="cannot archive its changes: no such bucket"):
        prove(monkeypatch, ["started"] * 180, "False")


@pytest.mark.parametrize(("seconds", "archiving"), [(600, "True"), (70, "False")])
def test_a_slow_backup_and_an_archive_that_has_just_been_mended_are_waited_for(
    monkeypatch, seconds, archiving
):
    assert prove(monkeypatch, [*["started"] * seconds, "completed"], archiving) == seconds
