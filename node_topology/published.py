"""The import path of two types that public constructors take. The code is in `nodes.published`."""

from .nodes.published import Layout, PublishedPolicy

__all__ = ["Layout", "PublishedPolicy"]
