"""The API server's own count of what admission webhooks decided."""

import re

from .stack import Stack

# cert-manager's hook makes sure of its webhook with a request that must be refused, and a test does so for MetalLB.
_ON_PURPOSE = (("webhook.cert-manager.io", "CREATE"), ("ipaddresspoolvalidationwebhook.metallb.io", "CREATE"))


def admitted(stack: Stack, operation: str) -> set[str]:
    """The webhooks that have answered yes to a request of this kind."""
    calls = _series(stack, "apiserver_admission_webhook_request_total")
    wanted = {"operation": operation, "rejected": "false", "code": "200"}
    return {labels["name"] for labels in calls if wanted.items() <= labels.items()}


def refusals(stack: Stack) -> list[dict[str, str]]:
    """Where a webhook has answered no. One that could not be reached is not among them."""
    rejections = _series(stack, "apiserver_admission_webhook_rejection_count")
    answered = [labels for labels in rejections if labels["error_type"] == "no_error"]
    return [labels for labels in answered if (labels["name"], labels["operation"]) not in _ON_PURPOSE]


def _series(stack: Stack, metric: str) -> list[dict[str, str]]:
    lines = stack.run("kubectl", "get", "--raw", "/metrics").stdout.splitlines()
    return [dict(re.findall(r'(\w+)="([^"]*)"', line)) for line in lines if line.startswith(metric + "{")]
