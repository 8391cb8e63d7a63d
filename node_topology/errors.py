"""Failures that a user can fix. They are printed as they are, never as a traceback."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass


class UserError(Exception):
    """Its message gives the cause and the fix."""


@dataclass(frozen=True)
class Problem:
    """One finding: where it is, what was found, and what to do. `fix` is empty if nothing needs doing."""

    key: str
    found: str
    fix: str = ""
    warning: bool = False
    code: str = ""
    """Its kind, such as `no-rights`. Code that must tell problems apart compares this, never their text."""

    def __str__(self) -> str:
        return f"{self.key}: {self.found}" + (f"\n  Fix: {self.fix}" if self.fix else "")


class ProblemsError(UserError):
    """Every error of one pass, reported together, with its warnings after."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        errors = [str(problem) for problem in self.problems if not problem.warning]
        warnings = [f"warning: {problem}" for problem in self.problems if problem.warning]
        heading = f"{len(errors)} problem{'s' * (len(errors) != 1)}; nothing was changed."
        super().__init__("\n".join([heading, *errors, *warnings]))


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.75) -> str | None:
    """The choice that `word` was meant to be, if one is close and closer than all the others."""
    folded = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), folded, n=2, cutoff=cutoff)
    scores = {difflib.SequenceMatcher(None, one, word.lower()).ratio() for one in close}
    return folded[close[0]] if close and len(scores) == len(close) else None


def did_you_mean(word: str, choices: Iterable[str], otherwise: str) -> str:
    return f"Did you mean {close}?" if (close := nearest(word, choices)) else otherwise


def listed(names: Iterable[str], most: int = 8) -> str:
    """Names for a sentence, cut short when there are many."""
    every = list(names)
    rest = f" and {len(every) - most} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest
