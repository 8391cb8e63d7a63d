"""A rehearsal for people: the answer, what would be wrong, what would change, and the cluster afterwards."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from ..audit.layout import columns, counted, heading, paragraphs, wrapped
from ..audit.table import findings, tables
from ..errors import listed
from .outcome import Change, Rehearsal

_MOST_CHANGES = 40


def outcome_text(outcome: Rehearsal) -> str:
    """With colours, which `click.echo` removes in a pipe."""
    answer = [_verdict(outcome), *(wrapped(f"Note: {note}") for note in outcome.notes)]
    problems = [
        line
        for each in outcome.problems
        for line in (
            wrapped(f"{'Warning' if each.warning else 'Error'}: {each.key}: {each.found}"),
            *[wrapped(f"Fix: {each.fix}", 2)] * bool(each.fix),
        )
    ]
    if outcome.refused:
        return paragraphs([answer, problems])
    afterwards = findings(outcome.report, "Afterwards: ")
    changes = [_labels(outcome), _changes(outcome.changes)]
    return paragraphs([answer, problems, *afterwards, *changes, *tables(outcome.report)])


def _labels(outcome: Rehearsal) -> list[str]:
    nodes = defaultdict(list)
    for node, (_, label) in outcome.relabelled.items():
        nodes[label].append(node)
    return [
        wrapped(f"{listed(found)} would {f'be labelled {label}' if label else 'lose the class label'}.")
        for label, found in nodes.items()
    ]


def _changes(changes: Sequence[Change]) -> list[str]:
    """The platform's pods that simply start are left to the table that follows."""
    groups = defaultdict(list)
    for change in changes:
        if change.action != "start" or (change.pending and not change.component):
            who = f"{change.namespace}/{change.name}" if len(changes) <= _MOST_CHANGES else change.namespace
            groups[change.action, change.component or "-", who].append(change)
    rows = [
        [
            action,
            component,
            who if len(changes) <= _MOST_CHANGES else f"{counted(len(group), 'pod')} in {who}",
            _nodes(each.before or "-" for each in group),
            _nodes("(Pending)" if each.pending else each.after or "-" for each in group),
        ]
        for (action, component, who), group in sorted(groups.items())
    ]
    return columns(("CHANGE", "COMPONENT", "POD", "FROM", "TO"), rows) if rows else []


def _nodes(names: Iterable[str]) -> str:
    return listed(sorted(set(names)), 3)


def _verdict(outcome: Rehearsal) -> str:
    actions = Counter(change.action for change in outcome.changes if not change.pending)
    parts = [
        f"{counted(actions[action], 'pod')} would {action}"
        for action in ("start", "restart", "stop")
        if actions[action]
    ]
    if pending := sum(change.pending for change in outcome.changes):
        parts.append(f"{counted(pending, 'pod')} would stay Pending")
    sentences = [f"{', '.join(parts) or 'No pod would start, restart or stop'}."]
    if outcome.refused:
        sentences = ["`pulumi up` would refuse, and change nothing."]
    elif not outcome.finished:
        sentences.append(
            "`pulumi up` would wait for a Pending pod until it timed out, so its later steps were not tried."
        )
    sentences += [
        f"The pool {pool} would grow by {counted(count, 'node')}."
        for pool, count in Counter(outcome.added.values()).items()
    ]
    if outcome.blocked:
        sentences.append(f"A disruption budget would hold up the drain at {listed(outcome.blocked)}.")
    return heading(" ".join(sentences), "red" if outcome.exit_code else "green")
