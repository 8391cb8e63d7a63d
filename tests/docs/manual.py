"""The code blocks of the README and the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, page="*"):
    pages = [one for one in PAGES if one.match(page)]
    return [
        text
        for one in pages
        for text in re.findall(rf"^```{language}\n(.*?)^```", one.read_text(), re.M | re.S)
    ]
