"""The report: what is broken, where pods run, and why any is off its nodes.

report = audit(Snapshot.from_cluster(cluster))  # or Snapshot.from_files(paths)
click.echo(table_text(report))                  # or json_text(report.as_json()), prometheus_text(report)
sys.exit(report.exit_code)
"""

from ..scheduler.snapshot import Snapshot
from .causes import CAUSES, Cause
from .faults import pod_faults
from .prometheus import prometheus_text
from .report import NodeFinding, PodFinding, Report, audit, json_text
from .summary import summarise, verdict
from .table import table_text

__all__ = [
    "CAUSES",
    "Cause",
    "NodeFinding",
    "PodFinding",
    "Report",
    "Snapshot",
    "audit",
    "json_text",
    "pod_faults",
    "prometheus_text",
    "summarise",
    "table_text",
    "verdict",
]
