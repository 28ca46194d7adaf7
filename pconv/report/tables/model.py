"""The format-independent table that the Markdown, LaTeX and HTML renderers take."""

from dataclasses import dataclass, field
from typing import Self

# A subscript after a Greek letter, as in λ_R. LaTeX tables and figures typeset it.
SUBSCRIPT_PATTERN = r"(?<=[\u03b1-\u03c9])_([A-Za-z0-9]+)"


@dataclass(frozen=True)
class Score:
    """A mean with an optional standard deviation. A number given as text is printed unchanged."""

    mean: float | str
    std: float | str | None = None
    digits: int = 0

    def format_mean(self) -> str:
        return self._format_number(self.mean)

    def format_std(self) -> str:
        return "" if self.std is None else self._format_number(self.std)

    def _format_number(self, value: float | str) -> str:
        text = value if isinstance(value, str) else f"{value:z.{self.digits}f}"
        return text.replace("-", "−")

    def __str__(self) -> str:
        if self.std is None:
            return self.format_mean()
        return f"{self.format_mean()} ± {self.format_std()}"


@dataclass(frozen=True)
class TableCell:
    value: str | Score
    bold: bool = False
    annotations: tuple[str, ...] = ()  # each is printed in parentheses, such as "(2 of 3 seeds)"
    footnote_number: int | None = None
    is_indented: bool = False  # for the label of a row that is a part of a preceding row

    def format_value(self) -> str:
        """Return the value and its footnote reference as plain text."""
        if self.footnote_number is None:
            return str(self.value)
        return f"{self.value} ({self.footnote_number})"

    def format_annotations(self) -> str:
        return " ".join(f"({annotation})" for annotation in self.annotations)

    @property
    def text(self) -> str:
        """The entire cell as one line of plain text."""
        if not self.annotations:
            return self.format_value()
        return f"{self.format_value()} {self.format_annotations()}"


@dataclass(frozen=True)
class ColumnHeading:
    """A heading such as "Hinge" or "λ_R = 0.1". LaTeX prints a common `variable` only once."""

    value: str
    variable: str = ""

    @classmethod
    def from_user_label(cls, label: str) -> Self:
        """Build a heading from a label in the params, which may have the form "p = 0.1"."""
        variable, _, value = label.rpartition(" = ")
        return cls(value, variable)

    @property
    def text(self) -> str:
        return f"{self.variable} = {self.value}" if self.variable else self.value

    def concatenate(self, other: "ColumnHeading") -> "ColumnHeading":
        """Return the heading "<self>, <other>", split at its last variable."""
        if other.variable:
            return ColumnHeading(other.value, f"{self.text}, {other.variable}")
        return ColumnHeading(f"{self.value}, {other.value}", self.variable)


Row = list[TableCell]  # a row with fewer cells than the header is a heading that spans all columns


@dataclass(frozen=True)
class FormattedTable:
    name: str
    caption: str
    header: list[ColumnHeading]
    blocks: list[list[Row]]  # groups of rows, separated by horizontal rules
    label_column_count: int  # the number of leading columns that identify a row
    warning_sentences: list[str] = field(default_factory=list)  # printed first, in bold
    note: str = ""  # the details that the caption omits
    footnotes: list[str] = field(default_factory=list)  # numbered from 1
    deviations: str = ""  # from the paper's protocol; printed last, and only once in a report

    @property
    def warning(self) -> str:
        return " ".join(self.warning_sentences)
