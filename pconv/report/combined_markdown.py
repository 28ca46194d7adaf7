"""all.md: a scale's Markdown tables in one file. This module must stay cheap to import."""

import re
from pathlib import Path
from urllib.parse import quote

DEVIATIONS_PREFIX = "Departures from the paper's protocol:"
FIGURE_SUFFIXES = (".png", ".curve.png", ".samples.png")
# An underscore between two alphanumeric characters is not markup, so it is not matched.
_MARKUP_PATTERN = r"([\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_]))"


def escape_markdown(text: str) -> str:
    """Escape the markup characters in `text`, and collapse its whitespace to single spaces."""
    return " ".join(re.sub(_MARKUP_PATTERN, r"\\\1", text).split())


def _remove_deviations(markdown: str) -> str:
    """Remove the last line if it lists deviations."""
    return re.sub(rf"\n{re.escape(DEVIATIONS_PREFIX)}.*\n\Z", "", markdown)


def join_markdown_files(source_paths: list[Path]) -> bytes:
    """Return the answer, and one section per table: its name, contents and figures.

    The verdicts list the deviations of all tables, so those of the other tables are omitted.
    """
    sections = []
    for path in source_paths:
        section = path.read_text("utf-8")
        if path.stem not in ("answer", "verdicts"):
            section = _remove_deviations(section)
        if path.stem != "answer":
            section = f"## {escape_markdown(path.stem)}\n\n{section}"
        for suffix in FIGURE_SUFFIXES:
            figure_path = path.with_suffix(suffix)
            if figure_path.exists():
                section += f"\n![]({quote(figure_path.name)})\n"
        sections.append(section)
    return "\n".join(sections).encode()
