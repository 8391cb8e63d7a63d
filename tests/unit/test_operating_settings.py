"""The keys of docs/operating.md, as people type them and as they get them wrong."""

import pytest

from node_topology.errors import ProblemsError
from node_topology.settings import load
from node_topology.settings.doubts import doubts
from node_topology.settings.schedule import in_words
from tests.reference import BACKUP, BASE, QWEN


def backup(**keys):
    return {"postgresql": {"backup": {**BACKUP, **keys}}}


def cached(cache, **keys):
    return {"models": [{**QWEN, "cache": {"size": "1Gi", **cache}, **keys}]}


@pytest.mark.parametrize(
    ("config", "key", "words"),
    [
        ({"clients": [{"name": "a", "models": ["qwn"]}]}, "clients[0].models", "Did you mean qwen?"),
        ({"clients": [{"name": "a", "models": []}]}, "clients[0].models", "is empty"),
        ({"clients": [{"name": "a"}, {"name": "a"}]}, "clients[1].name", "clients[0]"),
        ({"clients": [{"name": "inference-api"}]}, "clients[0].name", "keycloak.client_id"),
        ({"clients": [{"name": "admin-cli"}]}, "clients[0].name", "Keycloak's own"),
        ({"clients": [{"name": "a", "tokens_per_hour": 2**32}]}, "clients[0].tokens_per_hour", "too large"),
        (
            {"clients": [{"name": "a", "tokens_per_hour": 1}], "envoy_gateway": {"install": False}},
            "rate_limit.install",
            "global rate limiting",
        ),
        (backup(destination="backups/platform"), "postgresql.backup.destination", "s3://bucket/path"),
        (backup(schedule="0 25 * * *"), "postgresql.backup.schedule", "cron"),
        (backup(schedule="nightly"), "postgresql.backup.schedule", "cron"),
        (backup(role_arn="arn:aws:iam::123456789012:role/a"), "postgresql.backup.role_arn", "access_key_id"),
        (backup(retention="1y"), "postgresql.backup.retention", "30d"),
        (backup(secret_access_key=None), "postgresql.backup.secret_access_key", "--secret"),
        (backup(restore_time="2026-12-24"), "postgresql.backup.restore_time", "restore_from"),
        (backup(restore_from="a", restore_time="yesterday"), "postgresql.backup.restore_time", "not a time"),
        (
            {**backup(), "keycloak": {"install": False, "url": "https://sso.example.com"}},
            "postgresql.backup",
            "no database",
        ),
        (cached({"access_mode": "ReadWriteOnce"}), "models[0].cache.access_mode", "`node`"),
        (cached({}, model="pvc://weights/qwen"), "models[0].cache", "mounted"),
        (cached({}, model="oci://example.com/qwen:1"), "models[0].cache", "mounted"),
    ],
)
def test_a_mistake_is_refused_by_its_key(config, key, words):
    with pytest.raises(ProblemsError) as refused:
        load({**BASE, **config})
    (problem,) = refused.value.problems
    assert problem.key == key and words in str(problem) and "backup-key-text" not in str(problem)


@pytest.mark.parametrize(
    ("typed", "schedule", "hours"),
    [
        ("0 2 * * *", "0 0 2 * * *", 26),
        ("0 0 2 * * *", "0 0 2 * * *", 26),
        ("*/15 * * * *", "0 */15 * * * *", 3),
        ("30 1 * * SUN", "0 30 1 * * sun", 170),
        ("@daily", "0 0 0 * * *", 26),
    ],
)
def test_a_crontabs_schedule_gets_the_seconds_that_the_operator_wants(typed, schedule, hours):
    found = load(backup(schedule=typed)).postgresql.backup
    assert (found.schedule, found.longest_gap) == (schedule, hours * 3600)


def test_a_time_and_a_retention_are_read_as_typed():
    found = load(
        backup(retention=14, restore_from="a", restore_time="2026-12-24 19:00+01:00")
    ).postgresql.backup
    assert (found.retention, found.restore_time) == ("14d", "2026-12-24T18:00:00Z")


@pytest.mark.parametrize(
    "typed",
    [
        "0 2 * * jan",
        "0 22-2 * * *",
        "0 2 30 2 *",
        "0 2 mon * *",
        "0 2 L * *",
        "0 2 * * 1#2",
        "0 2 * * 7",
        "0 2 * *",
    ],
)
def test_a_schedule_that_the_operator_cannot_use_is_refused(typed):
    with pytest.raises(ProblemsError, match=r'postgresql\.backup\.schedule: .*\n.*"0 2 \* \* \*"'):
        load(backup(schedule=typed))


@pytest.mark.parametrize(
    ("typed", "words", "warned"),
    [
        ("0 2 * * *", "at 02:00 every day", False),
        ("0 0 2 * * ?", "at 02:00 every day", False),
        ("30 1 * jul SUN", "at 01:30 on Sunday in July", False),
        ("0 12 * * ? *", "at minute 12 of every hour", True),
        ("0 2 * * * *", "at minute 2 of every hour", True),
        ("0 0 12 * ? *", "at 12:00 every day", True),
    ],
)
def test_a_schedule_is_said_in_words_and_six_fields_that_mislead_get_a_warning(typed, words, warned):
    config = backup(schedule=typed)
    loaded = load(config)
    assert in_words(loaded.postgresql.backup.schedule) == words
    assert [words in one.found for one in doubts(config, loaded)] == [True] * warned
