"""`node-topology sandbox`: a control plane on loopback that lasts between commands."""

import os
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from ..errors import UserError, nearest
from ..names import Json
from ..sandbox import Sandbox, cache, shapes
from ..sandbox.folder import Folder

_directory = click.option(
    "--dir",
    "directory",
    type=click.Path(path_type=Path),
    envvar="NODE_TOPOLOGY_SANDBOX",
    help="The sandbox's folder. By default, one in your cache folder.",
)
charts_option = click.option(
    "--charts", type=click.Path(path_type=Path), help="A folder of unpacked charts, each under its own name."
)
offline_option = click.option(
    "--offline", is_flag=True, help="Download nothing except from the package registries."
)


@contextmanager
def unwinding() -> Iterator[None]:
    """Make a plain `kill` or a closed terminal clean up as Ctrl-C does."""
    numbers = (signal.SIGTERM, signal.SIGHUP)
    before = [signal.signal(number, lambda received, _: sys.exit(128 + received)) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


@click.group()
def command() -> None:
    """Run a local Kubernetes control plane to try the stack on. No container runs in it."""


@command.command()
@_directory
@click.option("--shape", metavar="NAME", help=f"A synthetic cluster: {', '.join(shapes.SHAPES)}.")
@click.option(
    "--nodes",
    "nodes_file",
    type=click.Path(path_type=Path),
    help="A file with the output of `kubectl get nodes -o json`.",
)
@charts_option
@offline_option
def up(
    directory: Path | None, shape: str | None, nodes_file: Path | None, charts: Path | None, offline: bool
) -> None:
    """Start the sandbox, and return once it is ready."""
    if shape and nodes_file:
        raise UserError("--shape and --nodes both choose the nodes. Give one of them.")
    nodes = _read(nodes_file) if nodes_file else _shape(shape or shapes.DEFAULT)
    with unwinding():
        sandbox = Sandbox.start(_chosen(directory), nodes=nodes, charts=charts, offline=offline, detach=True)
    click.echo(f"The sandbox is ready, with {len(nodes)} node{'s' * (len(nodes) != 1)}: {sandbox.directory}")
    for note in sandbox.notes:
        click.echo(f"  {note}")
    where = f" --dir {shlex.quote(str(directory))}" if directory else ""
    click.echo(f"Next: node-topology sandbox exec{where} -- kubectl get nodes")


@command.command("exec", context_settings={"allow_interspersed_args": False})
@_directory
@click.argument("words", nargs=-1, required=True, metavar="-- CMD...")
def execute(directory: Path | None, words: tuple[str, ...]) -> None:
    """Run a command with the sandbox's kubeconfig, programs, Pulumi backend and charts."""
    env = Sandbox.attach(_chosen(directory)).env()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that
    try:
        os.execvpe(words[0], words, env)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise UserError(f"Cannot run {words[0]!r}: {reason}. Check its name, or give its path.") from None


@command.command()
@_directory
def down(directory: Path | None) -> None:
    """End the sandbox and delete its files, Pulumi's state included."""
    folder = Folder(_chosen(directory))
    existed = folder.exists()
    folder.remove()
    click.echo(f"The sandbox in {folder.path} is gone." if existed else f"No sandbox is in {folder.path}.")


def _chosen(directory: Path | None) -> Path:
    return directory or cache.root() / "sandbox"


def _shape(name: str) -> list[Json]:
    if name not in shapes.SHAPES:
        guess = f" Did you mean {close}?" if (close := nearest(name, shapes.SHAPES)) else ""
        raise UserError(f"No shape is called {name!r}.{guess} The shapes are {', '.join(shapes.SHAPES)}.")
    return shapes.SHAPES[name]


def _read(path: Path) -> list[Json]:
    from ..kube.saved import read_objects

    nodes = [item for item in read_objects([path]) if item.get("kind") == "Node"]
    if not nodes:
        raise UserError(f"{path} holds no nodes. Save them with `kubectl get nodes -o json`.")
    return nodes
