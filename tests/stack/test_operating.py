"""Clients, backups, the cache and monitoring on the real engine and scheduler. The tests run in order."""

import json
import sys

import pytest

from node_topology import drift
from node_topology.errors import ProblemsError
from node_topology.kube import kinds
from node_topology.plan import make_plan
from node_topology.preflight.facts import Stack
from node_topology.recovery import backups
from node_topology.settings import load
from tests.reference import BACKUP, OPERATED, QWEN, SMOL

pytestmark = [pytest.mark.sandbox, pytest.mark.slow]


@pytest.fixture(scope="module")
def project(new_project):
    made = new_project()
    made.up(OPERATED)
    return made


@pytest.fixture
def plan(project, monkeypatch):
    monkeypatch.setenv("PATH", project.sandbox.env()["PATH"])
    return lambda **config: make_plan(
        load({**OPERATED, **config}), project.cluster, Stack("dev", lambda: None)
    )


def status(project):
    done = project.sandbox.run(sys.executable, "-m", "node_topology", "status", "--output=json", check=False)
    return done.returncode, json.loads(done.stdout)


def test_status_knows_the_new_pods_and_no_secret_is_in_the_state(project):
    code, report = status(project)
    assert code == 0, report["faults"]
    assert {pod["component"] for pod in report["pods"] if pod["placed"]} >= {
        *("rate_limit", "rate_limit_store", "barman_cloud", "monitoring_operator", "monitoring_prometheus"),
        *("monitoring_alertmanager", "monitoring_state_metrics", "monitoring_grafana"),
    }
    outputs, state = project.outputs("--show-secrets"), project.pulumi("stack", "export").stdout
    secrets = [
        *(one["client_secret"] for one in outputs["clients"].values()),
        outputs["grafana_admin_password"],
    ]
    assert len(set(secrets)) == 3 and not any(secret in state for secret in (*secrets, "backup-key-text"))
    assert project.planned() == {}


@pytest.mark.parametrize(
    ("window", "fault"),
    [
        ({"lastSuccessfulBackupTime": "2026-01-01T00:00:00Z"}, "overdue"),
        ({"lastFailedBackupTime": "2026-01-02T00:00:00Z"}, "failing"),
    ],
)
def test_status_reports_a_backup_that_is_overdue_or_failing(project, window, fault):
    body = {"status": {"serverRecoveryWindow": {project.outputs()["backup_archive"]: window}}}
    project.cluster.patch(f"{backups.STORE_PATH}/status", body)
    code, report = status(project)
    assert (code, [one["fault"] for one in report["faults"]]) == (1, [fault])


def test_preflight_keeps_a_live_database_and_its_archive(project, plan):
    archive = project.outputs()["backup_archive"]
    with pytest.raises(ProblemsError, match="has data, which a restore would replace"):
        plan(postgresql={"backup": {**BACKUP, "restore_from": archive}})
    assert plan().stored.archive == archive
    assert plan(postgresql={"backup": {**BACKUP, "destination": "s3://other"}}).stored.archive != archive


def test_preflight_refuses_a_cache_that_cannot_serve(project, plan):
    disks = {"metadata": {"name": "disks"}, "provisioner": "ebs.csi.aws.com"}
    project.cluster.create(kinds.STORAGE_CLASS.path(), disks)
    on_disks = {"size": "1Gi", "storage_class": "disks"}
    with pytest.raises(ProblemsError) as refused:
        plan(models=[{**QWEN, "cache": on_disks}, {**SMOL, "replicas": 2, "cache": on_disks}])
    errors = {one.key: one.found for one in refused.value.problems if not one.warning}
    assert "cannot change" in errors.pop("models[0].cache.storage_class")
    assert "cannot shrink" in errors.pop("models[0].cache.size")
    assert "only one node can mount" in errors.pop("models[1].cache.storage_class")
    assert errors == {}


def test_local_path_serves_a_cache_only_from_a_shared_file_system(project, plan):
    folders = {"metadata": {"name": "folders"}, "provisioner": "rancher.io/local-path"}
    project.cluster.create(kinds.STORAGE_CLASS.path(), folders)
    models = [{**SMOL, "cache": {"size": "20Gi", "storage_class": "folders"}}]
    with pytest.raises(ProblemsError, match="only one node can mount"):
        plan(models=models)
    data = {"config.json": '{"sharedFileSystemPath": "/mnt/shared"}'}
    config = {"metadata": {"name": "local-path-config"}, "data": data}
    project.cluster.create(kinds.CONFIG_MAP.path("kube-system"), config)
    assert plan(models=models)


def test_a_restore_deletes_only_what_holds_no_data_and_starts_a_new_archive(project, plan, eventually):
    archive = project.outputs()["backup_archive"]
    project.cluster.delete(drift.DATABASE.key)
    eventually(lambda: not list(project.cluster.items(kinds.CLAIM.path("postgresql"))))
    with pytest.raises(ProblemsError, match=f"restore_from {archive}"):
        plan()
    done = project.up({**OPERATED, "postgresql": {"backup": {**BACKUP, "restore_from": archive}}})
    assert "replace" in done.steps["keycloak-clients-job"]
    assert backups.restored_from(project.cluster.get(drift.DATABASE.key)) == archive
    assert project.outputs()["backup_archive"] != archive and status(project)[0] == 0


def test_turning_it_all_off_keeps_every_volume_and_password(project):
    kept = ("client_secret", "keycloak_admin_password", "database_password")
    claims, before = project.uids(kinds.CLAIM.path()), project.outputs("--show-secrets")
    project.up({key: OPERATED[key] for key in ("domain", "metallb")} | {"models": [QWEN, SMOL]})
    after = project.outputs("--show-secrets")
    assert project.uids(kinds.CLAIM.path()) == claims
    assert [after[key] for key in kept] == [before[key] for key in kept] and "clients" not in after
    assert project.cluster.get(kinds.SECRET.path("keycloak", "keycloak-clients"))["data"].keys() == {
        "inference-api.json",
        "node-topology.key",
    }
    assert project.faults() == []


def test_a_secret_rotates_and_destroy_finishes_with_everything_on(new_project):
    project, config = new_project(), {**OPERATED, "postgresql": {"backup": BACKUP, "protect": False}}
    project.up(config)
    done = project.up({**config, "clients": [{**one, "secret_version": 2} for one in OPERATED["clients"]]})
    assert "replace" in done.steps["keycloak-clients-job"]
    project.pulumi("destroy", "--yes", "--skip-preview")
    assert "qwen-cache" in {one["metadata"]["name"] for one in project.cluster.items(kinds.CLAIM.path())}
    assert not list(project.cluster.items(kinds.DEPLOYMENT.path()))
