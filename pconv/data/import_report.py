"""The report of an import: which files of a source were skipped, and why.

The report is stored under `notes` in a subset's manifest, so the text of its messages is part of
the stored format.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

MAX_EXAMPLES = 5


def format_truncated_list(
    names: Sequence[str], total_count: int | None = None, limit: int = MAX_EXAMPLES
) -> str:
    """Format the first `limit` of `total_count` names, as in "a, b and 98 more"."""
    if total_count is None:
        total_count = len(names)
    text = ", ".join(names[:limit])
    if total_count > limit:
        text += f" and {total_count - limit:,} more"
    return text


def format_option(key: str) -> str:
    """Format a dataset key of params/datasets.yaml together with its command-line option."""
    return f"`{key}` (--{key})"


class ImportReport:
    """Messages, each with the number of files or images that it applies to and a few examples."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, list[str]] = defaultdict(list)

    def add_message(self, message: str) -> None:
        """Add a message that does not refer to individual files."""
        self.counts[message] = 0

    def add_names(self, message: str, names: Iterable[str]) -> None:
        for name in names:
            self.counts[message] += 1
            if self.counts[message] <= MAX_EXAMPLES:
                self.examples[message].append(name.encode(errors="backslashreplace").decode())

    def add_skipped(self, category: str, names: Iterable[str]) -> None:
        self.add_names(f"Left out {category}", names)

    def format_lines(self) -> list[str]:
        lines = []
        for message, count in self.counts.items():
            if count:
                examples = format_truncated_list(self.examples[message], count)
                lines.append(f"{message} ({count:,}): {examples}")
            else:
                lines.append(message)
        return lines
