"""`node-topology login`: fetches a person's token, and prints it for a tool to use."""

import re
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TextIO

import click

from ..check.login import Realm, log_in
from ..check.outputs import authorities, stack_outputs
from ..errors import UserError


@click.command("login")
@click.option(
    "--issuer",
    envvar="NODE_TOPOLOGY_ISSUER",
    show_envvar=True,
    metavar="URL",
    help="The stack's output `issuer`. With it, you need no access to the stack.",
)
@click.option(
    "--ca-certificate", type=click.File(errors="replace"), help="The file of a private CA to trust."
)
@click.option("-s", "--stack", help="The Pulumi stack to ask for the issuer. Default: the selected one.")
def command(issuer: str | None, ca_certificate: TextIO | None, stack: str | None) -> None:
    """Log in with a browser, and print your token. Only the token goes to standard output:

    \b
        export OPENAI_API_KEY=$(node-topology login)
    """
    if issuer and not re.fullmatch(r"https://[\w.:-]+(/[\w./-]*)?", issuer, re.ASCII):
        raise click.BadParameter(
            "Write it like https://auth.example.com/realms/inference.", param_hint="'--issuer'"
        )
    realm = Realm(issuer.rstrip("/")) if issuer and not stack else _of_stack(stack)
    if ca_certificate:
        realm = replace(realm, ca_certificate=ca_certificate.read())
    token, seconds = log_in(realm, lambda text: click.echo(text, err=True))
    click.echo(f"The token lasts until {datetime.now() + timedelta(seconds=seconds):%H:%M}.", err=True)
    click.echo(token)


def _of_stack(stack: str | None) -> Realm:
    try:
        outputs = stack_outputs(stack, secrets=False)
    except UserError as error:
        raise UserError(
            f"{error}\nTo log in without the stack, pass its output `issuer` with --issuer."
        ) from None
    if not outputs.get("issuer"):
        raise UserError(
            "The stack has no output `issuer`. Give one of `clients` a `group`, and run `pulumi up`."
        )
    return Realm(outputs["issuer"], outputs.get("keycloak_address"), authorities(outputs))
