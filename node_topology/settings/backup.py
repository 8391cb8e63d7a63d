"""The `postgresql.backup` section: where the database is archived, how often, and what to restore."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from .base import InvalidError, LabelValue, S3Endpoint, Secret, Section, Text, matching
from .schedule import for_the_operator

TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
"""As Kubernetes writes times, which sort as text."""


def _moment(value: Any) -> str:
    try:
        moment = datetime.fromisoformat(re.sub(r"\s*UTC$", "Z", str(value).strip().upper()))
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidError("is not a time", "Write it like 2026-12-24T18:00:00Z.") from None
    if moment > (now := datetime.now(UTC)):
        found = f"is in the future, so no archive holds it. It is now {now:{TIME_FORMAT}}"
        raise InvalidError(found, "Write an earlier time, or remove the key to restore the latest data.")
    return f"{moment:{TIME_FORMAT}}"


class Backup(Section):
    destination: Annotated[
        Text,
        matching(r"s3://[a-z0-9][\w.-]+(/[\w./=-]*)?", "an S3 address", "Write s3://bucket/path."),
        AfterValidator(lambda url: url.rstrip("/")),
    ]
    """The bucket and path, as in `s3://backups/platform`. Each database gets a folder of its own below it, called
    its archive."""
    endpoint: Annotated[S3Endpoint, AfterValidator(lambda url: url.rstrip("/"))] | None = None
    """The URL of an S3 store other than AWS."""
    region: LabelValue | None = None
    """The bucket's region."""
    access_key_id: Secret | None = None
    """The access key's id. Set it with `--secret`. Without an access key, the database uses an IAM role."""
    secret_access_key: Secret | None = None
    """The access key's secret. Set it with `--secret`."""
    role_arn: (
        Annotated[
            Text,
            matching(
                r"arn:aws[\w-]*:iam::\d{12}:role/[\w+=,.@/-]+",
                "an IAM role's ARN",
                "Write it like arn:aws:iam::123456789012:role/backups.",
                2048,
            ),
        ]
        | None
    ) = None
    """On EKS, the IAM role for the database's ServiceAccount. Leave it out for EKS Pod Identity or the node's role."""
    schedule: Annotated[Text, AfterValidator(for_the_operator)] = Field("0 2 * * *", validate_default=True)
    """When to take a full backup, in UTC, as cron's minute, hour, day, month and weekday. A sixth field goes in
    front, and is the second. The preview says the schedule in words."""
    retention: Annotated[
        Text,
        BeforeValidator(lambda value: f"{value}d" if str(value).isdigit() else value),
        matching(r"[1-9]\d*[dwm]", "a number of days, weeks or months", "Write it like 30d, 8w or 6m."),
    ] = "30d"
    """How long backups are kept, as in 30d, 8w or 6m for six months."""
    restore_from: (
        Annotated[
            Text,
            matching(r"[\w.-]+", "an archive's name", "Write the name of a folder below the destination."),
        ]
        | None
    ) = None
    """The archive to restore, as the output `backup_archive` named it."""
    restore_time: Annotated[str, BeforeValidator(_moment)] | None = None
    """The moment to restore, as in `2026-12-24T18:00:00Z`. A time without a zone is in UTC. By default, the latest
    data is restored."""

    @property
    def longest_gap(self) -> int:
        """The most seconds between two backups that keep to the schedule, with two hours to finish."""
        _, _, hour, day, month, weekday = (field not in ("*", "?") for field in self.schedule.split())
        hours = 366 * 24 if month else 62 * 24 if day else 7 * 24 if weekday else 24 if hour else 1
        return (hours + 2) * 3600

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key, other in (("access_key_id", "secret_access_key"), ("secret_access_key", "access_key_id")):
            if getattr(self, other) and not getattr(self, key):
                fix = f"Run `pulumi config set --secret --path postgresql.backup.{key}`."
                raise InvalidError(f"is missing, although {other} is set", fix, key)
        if self.role_arn and self.access_key_id:
            raise InvalidError(
                "cannot be used together with access_key_id", "Remove the role or the two keys.", "role_arn"
            )
        if self.restore_time and not self.restore_from:
            raise InvalidError(
                "has no effect without restore_from", "Name the archive, or remove it.", "restore_time"
            )
        return self
