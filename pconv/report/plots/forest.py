"""The forest plot: each claim's effect, with its interval and its verdict."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.markers import CARETLEFT, CARETRIGHT
from matplotlib.ticker import FuncFormatter

from pconv.analysis.verdicts import ClaimEvaluation, Verdict
from pconv.report.plots.style import create_figure, format_label
from pconv.report.text.verdict_details import describe_data, get_effect_title

VERDICT_COLORS = {"supported": "#007a5a", "mixed": "#a04f86", "contradicted": "#c04a00"}
DEFAULT_COLOR = "#555555"
BAR_INCHES = 0.13  # the height of a row without its label
LINE_INCHES = 0.11
CLAIM_LINE_LENGTH = 52  # characters


def _get_color(verdict: Verdict) -> str:
    return VERDICT_COLORS.get(verdict.verdict, DEFAULT_COLOR)


def _compute_axis_limit(verdicts: list[Verdict]) -> float:
    """Return the limit of the symmetric x axis, capped so that one wide interval cannot set it."""
    extents = [
        max(abs(verdict.low), abs(verdict.high)) for verdict in verdicts if verdict.has_interval
    ]
    capped_extent = min(max(extents), 3 * float(np.median(extents))) if extents else 0
    parts = [part for verdict in verdicts for part in verdict.split_by_comparison() if part.pooled]
    largest_effect = max(abs(verdict.effect) for verdict in verdicts + parts)
    return 1.1 * max(capped_extent, largest_effect) or 1


def _format_row_label(verdict: Verdict) -> str:
    """Return the claim in at most two lines, and a line with the data that it covers."""
    claim = f"Control: {verdict.claim}" if verdict.control else verdict.claim
    lines = textwrap.wrap(claim, CLAIM_LINE_LENGTH, max_lines=2)
    if data := describe_data(verdict):
        lines += textwrap.wrap(f"({data})", CLAIM_LINE_LENGTH, max_lines=1, placeholder=" …)")
    return "\n".join(lines)


def _get_panel_height(verdicts: list[Verdict]) -> float:
    """Return the height in inches at which the longest label fits its row."""
    line_count = max(2, *(len(_format_row_label(verdict).splitlines()) for verdict in verdicts))
    return (len(verdicts) + 0.1) * (BAR_INCHES + LINE_INCHES * line_count)


def _add_row_labels(panel: Axes, verdicts: list[Verdict]) -> None:
    """Add each claim and its verdict above its interval."""
    style: dict[str, Any] = {
        "transform": panel.get_yaxis_transform(),
        "va": "bottom",
        "size": 7,
        "linespacing": 0.9,
        "in_layout": False,
    }
    for y, verdict in enumerate(verdicts):
        status = f"{verdict.verdict},\ninterim" if verdict.interim else verdict.verdict
        color = _get_color(verdict)
        panel.text(0, y - 0.13, format_label(_format_row_label(verdict)), **style)
        panel.text(1, y - 0.13, status, ha="right", color=color, weight="bold", **style)
    panel.set(ylim=(len(verdicts) - 0.75, -0.85), yticks=[])


def _format_tick(value: float, unit: str) -> str:
    if abs(value) <= 1e-12:
        return "0"
    return f"{value:+.4g}{unit}".replace("-", "−")


def _plot_effects(panel: Axes, verdicts: list[Verdict]) -> None:
    """Plot effects that have the same unit. A caret marks an interval that exceeds the axis, and
    a tick each comparison of a pooled effect."""
    unit = verdicts[0].unit
    x_max = _compute_axis_limit(verdicts)
    x_min = max(-x_max, -100) if unit == "%" else -x_max
    for y, verdict in enumerate(verdicts):
        assert verdict.contrast
        color = _get_color(verdict)
        region = [verdict.contrast.to_display_unit(bound) for bound in verdict.contrast.region]
        start, end = np.clip(region, -x_max, x_max)
        panel.fill_betweenx([y - 0.1, y + 0.1], start, end, color="#dcebf5", linewidth=0)
        panel.plot([0, 0], [y - 0.12, y + 0.12], color="black", linewidth=0.7)
        panel.plot([verdict.low, verdict.high], [y, y], color=color, linewidth=1.3)
        panel.plot(verdict.effect, y, "D" if verdict.control else "o", color=color, markersize=3.5)
        part_effects = [part.effect for part in verdict.split_by_comparison()]
        panel.plot(part_effects, [y] * len(part_effects), "|", color=color, markeredgewidth=0.5)
        if verdict.low < x_min:
            panel.plot(x_min, y, marker=CARETLEFT, color=color, markersize=4)
        if verdict.high > x_max:
            panel.plot(x_max, y, marker=CARETRIGHT, color=color, markersize=4)
    if unit == "%":
        title = " and ".join(dict.fromkeys(verdict.metric for verdict in verdicts))
    else:
        title = get_effect_title(verdicts[0])
    panel.set_xlabel(format_label(f"Change in {title}"))
    panel.set_xlim(x_min, x_max)
    panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: _format_tick(value, unit)))
    panel.spines["left"].set_visible(False)


def plot_forest(evaluation: ClaimEvaluation) -> Figure:
    """Return a figure with one panel per effect unit, and one listing claims without an effect."""
    verdicts_by_unit: dict[str, list[Verdict]] = {}
    verdicts_without_effect = []
    for verdict in evaluation.claims + evaluation.controls:
        if verdict.pooled:
            verdicts_by_unit.setdefault(get_effect_title(verdict), []).append(verdict)
        else:
            verdicts_without_effect.append(verdict)
    groups = list(verdicts_by_unit.values())
    if verdicts_without_effect:
        groups.append(verdicts_without_effect)

    heights = [_get_panel_height(verdicts) for verdicts in groups]
    figure = create_figure(0.3 + sum(heights) + 0.38 * len(verdicts_by_unit))
    if not evaluation.can_test_paper:  # the figure may be used without its table
        figure.suptitle("This scale cannot test the paper", size=8, weight="bold")
    grid = figure.add_gridspec(len(groups) or 1, height_ratios=heights or None)
    for index, verdicts in enumerate(groups):
        panel = figure.add_subplot(grid[index])
        _add_row_labels(panel, verdicts)
        if verdicts[0].pooled:
            _plot_effects(panel, verdicts)
        else:
            panel.set_axis_off()
    return figure
