"""Installs packages from conda-forge into a folder, with no conda client on the machine."""

import asyncio
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..errors import UserError
from . import cache


def install(what: str, prefix: Path, specs: Sequence[str], *, fix: str, alone: bool = False) -> None:
    """With `alone`, without the packages that these depend on. `fix` says how else to get them."""
    import rattler  # only a first run needs it
    from rattler.exceptions import SolverError

    async def run(downloads: Path) -> None:
        gateway = rattler.Gateway(cache_dir=downloads / "index")
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, gateway, virtual_packages=machine)
        named = {rattler.MatchSpec(spec).name.normalized for spec in specs}
        wanted = [record for record in records if not alone or record.name.normalized in named]
        await rattler.install(wanted, prefix, cache_dir=downloads / "packages", show_progress=False)

    cache.say(f"Installing {what} from conda-forge, once")
    try:
        with tempfile.TemporaryDirectory(dir=prefix.parent) as downloads:
            asyncio.run(run(Path(downloads)))
    except SolverError:
        raise UserError(f"conda-forge has no {what} for {rattler.Subdir.current()}. {fix}") from None
    except Exception as error:  # rattler's errors have no common base
        reason = cache.tail(str(error))
        raise UserError(
            f"Installing {what} failed:\n{reason}\nCheck that conda-forge is reachable. {fix}"
        ) from None
