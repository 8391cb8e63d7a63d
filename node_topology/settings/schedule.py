"""Cron schedules, from what people write to what CloudNativePG reads, and back into words."""

import re
from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

from .base import InvalidError

_NAMED = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
_FIX = 'Write the minute, hour, day, month and weekday (0 to 6), as in "0 2 * * *" for 02:00 every day.'


def for_the_operator(text: str) -> str:
    """With seconds in front. CloudNativePG would read a crontab's minute as the second, and its hour as the minute."""
    fields = _NAMED.get(text.strip().lower(), text.lower()).split()
    schedule = " ".join(["0", *fields] if len(fields) == 5 else fields)
    if len(fields) not in (5, 6):
        raise InvalidError("is not a cron schedule of five fields", _FIX)
    try:
        next(_parsed(schedule))
    except (CronSimError, StopIteration) as error:
        why = str(error).lower() or "that date never comes"
        raise InvalidError(f"is not a cron schedule that can run ({why})", _FIX) from None
    if re.search(r"#|(?<!ju)l", schedule) or re.search(r"(?<!/)7", fields[-1]):
        raise InvalidError("has L, # or the weekday 7, which CloudNativePG does not accept", _FIX)
    return schedule


def in_words(schedule: str) -> str:
    """Such as "at 02:00 every day"."""
    words = _parsed(schedule).explain()
    return words[0].lower() + words[1:]


def _parsed(schedule: str) -> CronSim:
    """For CloudNativePG, `?` is `*`, and the weekdays end at 6: 1/2 does not reach Sunday."""
    others, _, weekdays = schedule.replace("?", "*").rpartition(" ")
    weekdays = re.sub(r"(^|,)(\w+)/", r"\1\2-6/", weekdays)
    return CronSim(f"{others} {weekdays}", datetime.now(UTC))
