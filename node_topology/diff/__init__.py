"""What a preview changes, short enough for a pull request."""

from .changes import Changes
from .placement import RuleChange
from .preview import preview
from .text import markdown_text, rule_lines, table_text

__all__ = ["Changes", "RuleChange", "markdown_text", "preview", "rule_lines", "table_text"]
