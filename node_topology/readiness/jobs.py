"""Why a Job has failed, such as one that a Helm chart runs as a hook."""

from ..kube.pod_state import JobState
from .explanation import Explanation


def explain_job(job: JobState, pod: Explanation | None) -> Explanation:
    """Of a Job that has failed, or is between two tries. `pod` explains its last pod, if that is still there."""
    detail = f"it has failed ({job.failure})" if job.failure else "its last try has failed"
    if job.hook:
        detail = f"it is a Helm hook ({job.hook}), and {detail}"
    if pod:
        detail, fix = f"{detail}. In its last pod, {pod.detail}", pod.fix
    else:
        fix = f"Its pods are gone. Read its events with `kubectl describe job -n {job.namespace} {job.name}`."
    return Explanation("crashed", detail, f"{fix} Then run `pulumi up` again." if job.failure else fix)
