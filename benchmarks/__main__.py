"""`make bench`: every benchmark, or those named, in one table. It exits 1 if a target is missed."""

import importlib
import sys

from node_topology.errors import UserError

from .report import Row, print_table

BENCHMARKS = (
    "install_speed",
    "install_with_slow_pods",
    "first_answer",
    "isolation",
    "gateway_speed",
    "status_speed",
    "status_racks",
    "preview_racks",
    "sandbox_start",
    "rehearse_speed",
    "bounded_placement",
    "placement_accuracy",
    "whole_copies",
    "gpu_packing",
    "rehearse_accuracy",
)

names = sys.argv[1:] or BENCHMARKS
if unknown := sorted(set(names) - set(BENCHMARKS)):
    sys.exit(f"No benchmark is called {', '.join(unknown)}. Choose from {', '.join(BENCHMARKS)}.")
rows: list[Row] = []
for name in names:
    try:
        rows += importlib.import_module(f"benchmarks.{name}").measure()
    except UserError as error:
        print(f"{name} did not run. {error}", file=sys.stderr)
        rows.append(Row(name, "not run", "", "", "", met=False))
sys.exit(0 if print_table(rows) else 1)
