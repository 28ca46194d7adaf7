"""Copy results/small/answer.md into the README: python -m scripts.readme_answer"""

import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
ANSWER = ROOT / "results/small/answer.md"
START_MARKER = (
    "<!-- Generated from results/small/answer.md by `python -m scripts.readme_answer`. -->\n"
)
END_MARKER = "<!-- End of the generated answer. -->\n"
LINE_LENGTH = 120


def _wrap_line(line: str) -> str:
    indent = "  " if line.startswith("- ") else ""
    return textwrap.fill(line, LINE_LENGTH, subsequent_indent=indent, break_on_hyphens=False)


def render_readme() -> str:
    """Return the README with the current answer between its two markers."""
    prefix, remainder = README.read_text("utf-8").split(START_MARKER)
    _, suffix = remainder.split(END_MARKER)
    _title, _blank, *lines = ANSWER.read_text("utf-8").splitlines()
    answer = "".join(f"{_wrap_line(line)}\n" for line in lines)
    return prefix + START_MARKER + answer + END_MARKER + suffix


if __name__ == "__main__":
    README.write_text(render_readme(), "utf-8")
