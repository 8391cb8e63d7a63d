"""A user of the real Keycloak comes back from the archive, after the database and its volume have been deleted."""

from node_topology import names
from node_topology.kube.kinds import CLAIM
from node_topology.recovery import backups
from tests.docs.manual import blocks

from ..harness import s3, users
from ..harness.models import chat
from ..harness.waiting import eventually

LATER = {"username": "later-user", "password": "stored-after-the-full-backup"}


def the_manuals(word):
    (block,) = [one for one in blocks("sh", "operating.md") if word in one]
    return block


def archived(archive):
    return s3.keys(f"platform/{archive}/")


def restoring(archive):
    return {"backup": {**s3.BACKUP, "restore_from": archive}}


def test_up_has_taken_a_backup_and_turning_things_on_lost_nothing(platform):
    outputs = platform.stack.outputs()
    assert all(outputs[key] == platform.outputs[key] for key in platform.outputs.keys() - {"models"})
    assert users.token(platform, users.USER)
    assert [key for key in archived(outputs["backup_archive"]) if key.endswith("backup.info")]
    assert backups.faults(platform.stack.cluster) == []


def test_a_restore_over_a_live_database_is_refused(platform):
    with platform.stack.edited({"postgresql": restoring("another")}):
        refused = platform.stack.pulumi("preview", check=False)
    assert refused.returncode and "has data, which a restore would replace" in refused.stdout


def test_the_manual_restores_a_deleted_database(platform):
    stack, outputs = platform.stack, platform.stack.outputs()
    archive = outputs["backup_archive"]
    users.add(platform, LATER)
    stack.run("bash", "-euc", the_manuals("kind: Backup"))

    def checked():
        assert (
            "The archive can be restored"
            in stack.run("bash", "-euc", the_manuals("pulumi preview"), check=False).stdout
        )

    eventually(checked)
    stack.run("bash", "-euc", the_manuals("delete cluster"))

    def gone():
        assert not list(stack.cluster.items(CLAIM.path(names.DATABASE_NAMESPACE)))

    eventually(gone)
    before = archived(archive)
    stack.run("bash", "-euc", the_manuals("config rm").replace("pulumi up", "pulumi up --yes --skip-preview"))

    assert eventually(lambda: users.token(platform, LATER))
    assert platform.call("/v1/chat/completions", chat("qwen")).status_code == 200
    assert archived(archive) == before and archived(stack.outputs()["backup_archive"]) not in ([], before)
    stack.up()  # without the key again
    assert users.token(platform, LATER)


def test_up_and_status_report_a_backup_that_fails(platform):
    stack = platform.stack
    said = stack.failed_up(postgresql={"backup": {**s3.BACKUP, "destination": "s3://no-such-bucket"}})
    assert "The backup of the database failed" in said, said
    code, report = stack.command("status")
    assert (code, [fault["fault"] for fault in report["faults"]]) == (1, ["failing"])
