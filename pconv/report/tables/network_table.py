"""Building a table of a network's layers, with one column per cell."""

from typing import Any

import pandas as pd

from pconv.config.tables import ResolvedTable
from pconv.report.tables.model import ColumnHeading, FormattedTable, TableCell
from pconv.report.text.captions import (
    NETWORK_KEY_PREFIXES,
    format_network_caption,
    format_network_note,
)
from pconv.report.text.deviations import describe_setting_deviations
from pconv.report.text.formatting import MISSING_VALUE
from pconv.report.text.protocol import format_deviations

# The fields of `pconv.nn.summary.LayerSummary` for each layer, and then for the total.
NetworkSummary = list[dict[str, Any]]


def build_network_frame(table: ResolvedTable, summaries: list[NetworkSummary]) -> pd.DataFrame:
    rows = [
        cell.labels | layer | {"scale": table.scale}
        for cell, summary in zip(table.cells, summaries, strict=True)
        for layer in summary
    ]
    return pd.DataFrame(rows)


def build_network_table(table: ResolvedTable, summaries: list[NetworkSummary]) -> FormattedTable:
    """`summaries` has one entry per cell of `table`."""
    output_shapes = [
        {layer["stage"]: layer["output"] for layer in summary[:-1]} for summary in summaries
    ]
    layer_rows = [
        [TableCell(name), *(TableCell(shapes.get(name, MISSING_VALUE)) for shapes in output_shapes)]
        for name in max(output_shapes, key=len)
    ]
    total_fields = {"Parameters": "parameters"}
    if table.network == "discriminator":
        total_fields["Perturbed convolutions"] = "perturbed"
    total_rows = [
        [TableCell(title), *(TableCell(f"{summary[-1][key]:,}") for summary in summaries)]
        for title, key in total_fields.items()
    ]
    cell_names = [", ".join(cell.labels.values()) for cell in table.cells]
    return FormattedTable(
        name=f"{table.scale}-{table.name}",
        caption=format_network_caption(table),
        header=[ColumnHeading("Stage"), *map(ColumnHeading.from_user_label, cell_names)],
        blocks=[layer_rows, total_rows],
        label_column_count=1,
        note=format_network_note(table),
        deviations=format_deviations(
            table, describe_setting_deviations(table, NETWORK_KEY_PREFIXES)
        ),
    )
