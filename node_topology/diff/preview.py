"""Runs `pulumi preview`, which writes nothing."""

import json

from .. import pulumi_cli
from ..errors import UserError
from .changes import Changes


def preview(stack: str | None) -> Changes:
    """Unchanged resources are needed too: a client's budget and its models are in two different ones."""
    done = pulumi_cli.run("preview", "--json", "--show-sames", stack=stack, seconds=None)
    try:
        plan = json.loads(done.stdout)
    except ValueError:
        raise pulumi_cli.failure(done) from None
    if not done.returncode:
        return Changes.of(plan)
    if errors := [
        one["message"].strip() for one in plan.get("diagnostics", ()) if one["severity"] == "error"
    ]:
        raise UserError("\n".join(["`pulumi preview` failed.", *errors]))
    raise pulumi_cli.failure(done)
