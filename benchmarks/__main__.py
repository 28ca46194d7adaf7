"""Run the benchmarks named on the command line, or all of them, and write work/benchmark.md."""

import platform
import re
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks import commands, iteration, lsun, readers, training
from pconv.commands.init import init_study
from pconv.report.tables.markdown import render_markdown
from pconv.report.tables.model import ColumnHeading, FormattedTable, Row, TableCell
from pconv.utils.gpus import list_visible_gpus
from pconv.utils.system import count_usable_cores

BENCHMARKS = iteration.PARTS | training.PARTS | commands.PARTS | readers.PARTS | lsun.PARTS
HEADINGS = [
    "Workload",
    "Baseline",
    "pconv, s",
    "Baseline, s",
    "Ratio",
    "pconv peak, MB",
    "Baseline peak, MB",
    "Note",
]
LIBRARIES = ("torch", "torchvision", "timm", "clean-fid", "torch-mimicry", "pillow", "snakemake")
OUTPUT_PATH = Path("work/benchmark.md")


def describe_environment() -> str:
    match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu_model = match[1] if match else platform.machine()
    versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return (
        f"{count_usable_cores()} cores of {cpu_model}; {len(list_visible_gpus())} GPUs; "
        f"Python {platform.python_version()}; {versions}."
    )


def write_results(blocks: list[list[Row]]) -> None:
    header = [ColumnHeading(heading) for heading in HEADINGS]
    table = FormattedTable("", describe_environment(), header, blocks, label_column_count=2)
    OUTPUT_PATH.parent.mkdir(exist_ok=True)
    OUTPUT_PATH.write_text(render_markdown(table))


def main(names: list[str]) -> None:
    unknown_names = [name for name in names if name not in BENCHMARKS]
    if unknown_names:
        sys.exit(f"Unknown benchmark {unknown_names[0]!r}. Choose from: {' '.join(BENCHMARKS)}")
    blocks: list[list[Row]] = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        study_directory = Path(temporary_directory)
        init_study(study_directory)
        for name in names or BENCHMARKS:
            rows = []
            for result in BENCHMARKS[name](study_directory):
                print(" | ".join(result.format_cells()), flush=True)
                rows.append([TableCell(text) for text in result.format_cells()])
            blocks.append(rows)
            write_results(blocks)  # after each benchmark, so that an interruption loses only one
    print(f"Wrote {OUTPUT_PATH}.")


if __name__ == "__main__":
    main(sys.argv[1:])
