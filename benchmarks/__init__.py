"""Measurements against stated targets. Each module has `measure()` and runs alone with `python -m`."""
