"""Kubernetes objects out of what people save: kubectl's output, dumps, support bundles and must-gathers."""

from .files import MOST_BYTES, SAVE_AGAIN, read_objects

__all__ = ["MOST_BYTES", "SAVE_AGAIN", "read_objects"]
