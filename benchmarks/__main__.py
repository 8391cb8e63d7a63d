"""`make bench`: every benchmark, or those named, in one table. It exits 1 if a target is missed."""

import importlib
import sys

from .report import print_table

BENCHMARKS = (
    "install_speed",
    "install_with_slow_pods",
    "gateway_speed",
    "status_speed",
    "sandbox_start",
    "rehearse_speed",
    "bounded_placement",
    "placement_accuracy",
    "rehearse_accuracy",
)

names = sys.argv[1:] or BENCHMARKS
if unknown := sorted(set(names) - set(BENCHMARKS)):
    sys.exit(f"No benchmark is called {', '.join(unknown)}. Choose from {', '.join(BENCHMARKS)}.")
rows = [row for name in names for row in importlib.import_module(f"benchmarks.{name}").measure()]
sys.exit(0 if print_table(rows) else 1)
