"""A real control plane and Pulumi engine on loopback, with stand-ins for what needs a running container."""

from .handle import Sandbox

__all__ = ["Sandbox"]
