"""Argument parsing for the `pconv` command. The implementations are in `pconv/commands/`.

To add a command:

1. Write `pconv/commands/NAME.py`, with a function that does the work and prints the output. Raise
   `UserError` for a problem that the user can fix.
2. Import that function below with `lazy from`, so that other commands do not load its libraries.
3. Add an `@app.command()` function that calls it. Typer derives the command's name, options and
   help from the function's name, parameters and docstring, so these are public.
"""

import sys
from gc import freeze, unfreeze
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from pconv.errors import UserError
from pconv.job_cli import app as job_app
lazy from pconv.commands.curves import link_scale_runs
lazy from pconv.commands.doctor import run_diagnostics
lazy from pconv.commands.download import run_download
lazy from pconv.commands.evaluate import run_evaluate
lazy from pconv.commands.fid import run_fid
lazy from pconv.commands.gc import collect_garbage
lazy from pconv.commands.import_images import run_import
lazy from pconv.commands.init import run_init
lazy from pconv.commands.options import resolve_run_spec
lazy from pconv.commands.plan import run_plan
lazy from pconv.commands.sample import run_sample
lazy from pconv.commands.status import run_status
lazy from pconv.commands.train import train_single_run
lazy from pconv.commands.verify import run_verify
lazy from pconv.config import paths
lazy from pconv.utils.system import prepend_scripts_to_path

app = typer.Typer(
    help="Reproduce PConv (arXiv 2101.10841). To build tables, run `snakemake`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(job_app, name="job", hidden=True)

TableArgument = Annotated[str | None, Argument(help="A table name.  [default: all tables]")]
RunArgument = Annotated[Path, Argument(metavar="RUN", help="A run directory or a run ID.")]
ScaleOption = Annotated[str, Option(help="The name of a file in params/scales/, without .yaml.")]
DatasetOption = Annotated[
    str | None, Option("--dataset", help="A dataset name.  [default: the scale's]")
]
SetOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a setting, such as train.iterations=4."),
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
FormOption = Annotated[
    str | None, Option(help="The source format: files, parquet, arrow, arrays or archives.")
]
SplitOption = Annotated[str | None, Option(help="A split name, all or none.  [default: train]")]
LabelsOption = Annotated[
    str | None, Option(help="The column or array with the labels, folders or none.")
]
ColumnOption = Annotated[
    str | None, Option(help="The column, array or WebDataset field (such as jpg) with the images.")
]
DeviceOption = Annotated[str, Option(help="auto, cpu, cuda or mps.")]


@app.command()
def init(directory: Annotated[Path, Argument(metavar="DIR")]) -> None:
    """Create a study (Snakefile, params, profiles, DVC files) in DIR."""
    run_init(directory)


@app.command()
def doctor(scale: ScaleOption = "paper") -> None:
    """Check the requirements of a build, and print a diagnostic report."""
    raise typer.Exit(0 if run_diagnostics(scale) else 1)


@app.command()
def verify(
    scale: Annotated[str | None, Option(help="[default: every scale that has results]")] = None,
    retrain: Annotated[
        str | None, Option(metavar="ID|random", help="Also retrain this run, and compare scores.")
    ] = None,
) -> None:
    """Check that the tables under results/ match their records."""
    raise typer.Exit(0 if run_verify(scale, retrain) else 1)


@app.command()
def gc(
    runs: Annotated[
        list[str] | None,
        Argument(metavar="[ID]...", help="Select these runs, even if they are used or unrecorded."),
    ] = None,
    delete: Annotated[bool, Option("--delete", help="Delete the selected runs.")] = False,
) -> None:
    """List the runs under work/, and select those that are recorded and unused."""
    collect_garbage(runs or [], delete=delete)


@app.command()
def plan(table: TableArgument = None, scale: ScaleOption = "paper") -> None:
    """Estimate the time and disk space that the remaining runs need."""
    run_plan(scale, table)


@app.command()
def status(
    table: TableArgument = None,
    scale: ScaleOption = "paper",
    watch: Annotated[bool, Option("--watch", help="Refresh every few seconds.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show the state of each run, by table, cell and seed."""
    run_status(scale, table, watch=watch, as_json=as_json)


@app.command()
def curves(table: TableArgument = None, scale: ScaleOption = "paper") -> None:
    """Update a scale's run names in work/tensorboard/ without a build."""
    link_scale_runs(scale, table)


@app.command()
def download(name: Annotated[str, Argument(help="A dataset, inception or timm:<model>.")]) -> None:
    """Download a dataset's source or an extractor's weights."""
    run_download(name)


@app.command("import")
def import_(
    source: Annotated[
        Path, Argument(metavar="SRC", help="A directory, archive, parquet file or array file.")
    ],
    output_directory: Annotated[Path, Argument(metavar="DIR")],
    size: Annotated[int, Option(help="The image size in pixels, from 8 to 512.")],
    form: FormOption = None,
    split: SplitOption = None,
    labels: LabelsOption = None,
    column: ColumnOption = None,
) -> None:
    """Crop and resize images into DIR/images.npy, with labels and a manifest."""
    source_options = {"form": form, "split": split, "labels": labels, "column": column}
    run_import(source, output_directory, size, source_options)


@app.command()
def train(
    out: Annotated[Path, Option(metavar="DIR", help="The run directory.")],
    scale: ScaleOption = "paper",
    dataset: DatasetOption = None,
    seed: Annotated[int, Option(min=0)] = 0,
    assignments: SetOption = None,
) -> None:
    """Train one run, or resume it."""
    spec = resolve_run_spec(scale, dataset, assignments, seed)
    if train_single_run(spec, out, link=True).has_diverged:
        raise typer.Exit(1)


@app.command()
def sample(
    run: RunArgument,
    out: Annotated[Path, Option(help="A .npy file for an array, or a .png file for a grid.")],
    count: Annotated[int, Option(min=1, max=10**7, help="The number of images in a .npy.")] = 1000,
    class_name: Annotated[str | None, Option("--class", help="A class name or index.")] = None,
    seed: Annotated[
        int | None, Option(min=0, help="The seed of the noise.  [default: the run's]")
    ] = None,
    code: Annotated[
        str | None,
        Option(metavar="FILE.py:F", help="The run's custom generator, if no params file names it."),
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Generate images from a run's final weights or its latest checkpoint."""
    run_sample(
        run,
        out,
        sample_count=count,
        class_name=class_name,
        seed=seed,
        generator_reference=code,
        device_name=device,
    )


@app.command()
def evaluate(
    run: RunArgument,
    scale: ScaleOption = "paper",
    dataset: DatasetOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a run against its real images, with a scale's `evaluate` settings."""
    run_evaluate(resolve_run_spec(scale, dataset, assignments, seed=0), run, as_json)


@app.command()
def fid(
    real_path: Annotated[Path, Argument(metavar="A")],
    fake_path: Annotated[Path, Argument(metavar="B")],
    extractor: Annotated[str, Option(help="inception, timm:<model> or random.")] = "inception",
    size: Annotated[int | None, Option(help="The input size of a timm model, in pixels.")] = None,
    resize: Annotated[str, Option(help="clean, tensorflow or bilinear.")] = "clean",
    weights: Annotated[str | None, Option(help="The path of the Inception state dict.")] = None,
    device: DeviceOption = "auto",
    all_metrics: Annotated[
        bool, Option("--all", help="Also compute KID, precision, recall and IS. A is the real set.")
    ] = False,
    as_json: JsonOption = False,
    form: FormOption = None,
    split: SplitOption = None,
    column: ColumnOption = None,
) -> None:
    """Score two image sets against each other. --form, --split and --column apply to A."""
    run_fid(
        real_path,
        fake_path,
        evaluation_options={"extractor": extractor, "size": size, "resize": resize},
        weights_path=weights,
        source_options={"form": form, "split": split, "column": column},
        device_name=device,
        all_metrics=all_metrics,
        as_json=as_json,
    )


def main() -> None:
    prepend_scripts_to_path()
    try:
        app(prog_name="pconv")
    except (UserError, OSError) as error:
        sys.exit(f"Error: {paths.format_error(error)}")
    finally:
        # Freezing skips the garbage collection of torch's million objects at exit. But Triton,
        # which timm loads, would then report its own objects as leaked.
        if "triton" in sys.modules:
            unfreeze()
        else:
            freeze()
