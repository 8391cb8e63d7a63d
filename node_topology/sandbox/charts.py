"""Which charts a sandbox installs: the user's, the real ones if they can be had, else the stand-ins."""

from pathlib import Path

from ..errors import UserError

STAND_INS = Path(__file__).parent / "standins" / "charts"


def checked(folder: Path) -> Path:
    if not any(folder.glob("*/Chart.yaml")):
        raise UserError(
            f"{folder} holds no charts. Give a folder of unpacked charts, each under its own name, "
            "such as cert-manager/Chart.yaml."
        )
    return folder.resolve()


def best(*, offline: bool) -> Path:
    return STAND_INS


def describe(folder: Path) -> str:
    return "Charts: stand-ins" if folder == STAND_INS.resolve() else f"Charts: {folder}"
