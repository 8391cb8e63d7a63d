"""Says why a Helm hook fails while `up` runs, or the Job that creates or restores the database.

Helm says only that it did, and the Job may then be deleted. Pulumi's wait for the database says nothing.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Final

from ..kube.cluster import Cluster, ClusterError
from ..kube.kinds import JOB, POD
from ..kube.objects import holds
from ..kube.pod_state import JobState
from ..names import DATABASE_NAMESPACE
from . import delays

_POLL_SECONDS: Final = 2


def watch(
    cluster: Cluster, namespaces: Iterable[str], warn: Callable[[str], None], done: threading.Event
) -> None:
    """Until `done`, warn of each one's first failure and its last. An earlier run's Job is passed over."""
    began, warned = time.monotonic(), set[tuple[str, bool]]()
    while not done.wait(_POLL_SECONDS):
        with suppress(ClusterError):
            for name, delay in failing(cluster, namespaces, time.monotonic() - began):
                if (name, delay.final) not in warned:
                    warned.add((name, delay.final))
                    warn(f"Job {name}: {delay.reason[0].upper()}{delay.reason[1:]}.")


def failing(cluster: Cluster, namespaces: Iterable[str], within: float) -> Iterator[tuple[str, delays.Delay]]:
    """Each such Job that was created `within` so many seconds and is failing, and why."""
    for namespace in namespaces:
        for job in cluster.items(JOB.path(namespace)):
            metadata = job["metadata"]
            new = delays.age(metadata["creationTimestamp"]) <= within + 1  # a timestamp has whole seconds
            awaited = JobState.of(job).hook or namespace == DATABASE_NAMESPACE
            if new and awaited and not holds(job, "Complete"):
                labels = f"batch.kubernetes.io/controller-uid={metadata['uid']}"
                if delay := delays.of_job(job, cluster.items(POD.path(namespace), labels=labels)):
                    yield f"{namespace}/{metadata['name']}", delay
