"""What a mirror must hold for a config: `node-topology images`."""

from .needed import Needs, needs

__all__ = ["Needs", "needs"]
