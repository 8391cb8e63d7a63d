"""`node-topology check`: logs in and calls each model through the gateway."""

import json
import math
import os
from dataclasses import asdict

import click

from ..check import Endpoints, Step, run
from ..errors import UserError, listed


@click.command("check")
@click.option("-s", "--stack", help="The Pulumi stack. Default: the selected one.")
@click.option(
    "--model", "models", multiple=True, metavar="NAME", help="Call only this model. It may be repeated."
)
@click.option("-o", "--output", type=click.Choice(["table", "json"]), default="table")
@click.option(
    "--timeout", type=click.FloatRange(1, 86_400), default=120, help="Seconds that each call may take."
)
@click.pass_context
def command(
    ctx: click.Context, stack: str | None, models: tuple[str, ...], output: str, timeout: float
) -> None:
    """Log in, call each model, adapter and route through the gateway, and try one client's API key.

    Run it in the project's folder. It needs no DNS record.

    Exits 0 when every model answers in full and refuses a call with no token, 1 when a call fails, and 2 when no
    call could be tried.
    """
    if math.isnan(timeout):
        raise click.BadParameter("nan is not a number of seconds.", param_hint="'--timeout'")
    if os.environ.get("NODE_TOPOLOGY_IN_SANDBOX"):
        raise UserError(
            "No model runs in the sandbox: its pods are only reported ready. Run this against a real cluster."
        )
    endpoints = Endpoints.of_stack(stack)
    if unknown := [name for name in models if name not in endpoints.tasks]:
        served = f"It serves {listed(endpoints.tasks, 50)}." if endpoints.tasks else "It serves none."
        raise UserError(f"The stack serves no model called {unknown[0]!r}. {served}")
    chosen, steps = list(dict.fromkeys(models or endpoints.tasks)), []
    width = max(map(len, ["Keycloak", *chosen]))
    for step in run(endpoints, chosen, timeout):
        steps.append(step)
        if output == "table":
            click.echo(f"{step.model or 'Keycloak':{width}}  {step.step:8}  {_result(step)}")
    ok = all(step.ok for step in steps)
    if output == "json":
        click.echo(json.dumps({"ok": ok, "steps": list(map(asdict, steps))}, indent=2))
    elif chosen:
        answered = sum(step.ok and step.step == endpoints.tasks.get(step.model or "") for step in steps)
        guarded = (
            ""
            if all(step.hop != "token rule" for step in steps)
            else " The gateway's token check does not work."
        )
        click.echo(f"{answered} of {len(chosen)} models answered.{guarded}")
    else:
        click.echo("The stack has no models, so only the login was checked.")
    ctx.exit(0 if ok else 1)


def _result(step: Step) -> str:
    if not step.ok:
        return f"FAILED at {'' if step.hop == 'Keycloak' else 'the '}{step.hop}. {step.detail}\n  Fix: {step.fix}"
    if step.step == "no-token":
        return "refused with 401, as it should be"
    if step.step == "api-key":
        return "a client's key was accepted"
    what = {"login": "got a token", "chat": "first token"}.get(step.step, "answered")
    return f"{what} after {step.seconds:.2f} s"
