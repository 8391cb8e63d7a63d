"""Preflight's check of a restore, which must come before anyone deletes a database."""

from types import SimpleNamespace

import pytest

from node_topology.errors import ProblemsError
from node_topology.preflight import restore
from node_topology.recovery import backups
from node_topology.settings import load
from tests.docs.manual import blocks
from tests.reference import BACKUP

ARCHIVE = "keycloak-db-20251101-020000"
WINDOW = {
    "firstRecoverabilityPoint": "2025-11-10T02:00:00Z",
    "lastSuccessfulBackupTime": "2025-12-10T02:00:00Z",
}
STORE = {
    "spec": {"configuration": {"destinationPath": BACKUP["destination"]}},
    "status": {"serverRecoveryWindow": {ARCHIVE: WINDOW}},
}
(DELETE,) = [block.strip() for block in blocks("sh", "operating.md") if "delete cluster" in block]


def problems(*, has_data, store=STORE, database=None, **keys):
    backup = {**BACKUP, "restore_from": ARCHIVE, **keys}
    facts = SimpleNamespace(
        settings=load({"postgresql": {"backup": backup}}),
        cluster=SimpleNamespace(find={backups.STORE_PATH: store}.get),
        database=database,
        record=SimpleNamespace(services=["keycloak"]),
    )
    return list(
        restore.problems(facts, SimpleNamespace(archive=""), backup["restore_from"], has_data=has_data)
    )


def test_a_time_in_the_future_is_refused():
    with pytest.raises(ProblemsError, match=r"restore_time: .* is in the future"):
        problems(has_data=False, restore_time="2962-11-20 09:00")


@pytest.mark.parametrize("has_data", [True, False])
@pytest.mark.parametrize(
    ("store", "time", "first"),
    [(STORE, "2025-11-05", "2025-11-10T02:00:00Z"), (None, "2025-10-31", "2025-11-01T02:00:00Z")],
)
def test_a_time_before_the_archives_start_is_refused(has_data, store, time, first):
    (problem,) = problems(has_data=has_data, store=store, restore_time=time)
    assert problem.key == "postgresql.backup.restore_time" and not problem.warning
    assert f"before {first}" in problem.found and DELETE not in str(problem)


@pytest.mark.parametrize(
    ("keys", "checked"),
    [
        ({}, True),
        ({"restore_time": "2025-12-01 09:00 UTC"}, True),
        ({"restore_time": "2025-12-11"}, False),
        ({"restore_from": "misspelt"}, False),
        ({"destination": "s3://elsewhere"}, False),
    ],
)
def test_the_command_that_deletes_a_database_is_named_only_once_the_restore_has_been_checked(keys, checked):
    (problem,) = problems(has_data=True, **keys)
    assert not problem.warning and "has data, which a restore would replace" in problem.found
    assert (DELETE in problem.fix, "Do not delete" in problem.fix) == (checked, not checked)


@pytest.mark.parametrize(
    ("store", "time", "warned"),
    [
        (STORE, "2025-12-01", False),
        (STORE, None, False),
        (STORE, "2025-12-11", True),
        (None, "2025-12-01", True),
    ],
)
def test_a_lost_database_is_restored_with_a_warning_where_the_archive_may_end_too_soon(store, time, warned):
    assert [one.warning for one in problems(has_data=False, store=store, restore_time=time)] == [
        True
    ] * warned


@pytest.mark.parametrize(("time", "refused"), [(None, False), ("2025-12-01", False), ("2025-12-02", True)])
def test_keys_left_over_from_a_restore_pass_but_another_time_is_another_restore(time, refused):
    plugin = {"name": backups.PLUGIN, "parameters": {"barmanObjectName": backups.NAME, "serverName": ARCHIVE}}
    recovery = {"recoveryTarget": {"targetTime": "2025-12-01T00:00:00Z"}}
    database = {"spec": {"externalClusters": [{"plugin": plugin}], "bootstrap": {"recovery": recovery}}}
    assert len(problems(has_data=True, database=database, restore_time=time)) == refused


def test_the_manual_checks_a_restore_before_it_deletes_the_database():
    steps = "".join(blocks("sh", "operating.md"))
    assert steps.index("restore_from") < steps.index("pulumi preview") < steps.index(DELETE)
