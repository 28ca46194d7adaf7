"""Run the examples in the docs, and check their links, commands and quoted results."""

import re
import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer

from pconv.cli import app
from pconv.config.paper_protocol import ASSUMPTIONS
from pconv.utils.gpus import GpuInfo, format_torch_install_hint
from scripts import settings_page
from tests.support.doc_examples import (
    EXAMPLES,
    PAGES,
    find_tested_sections,
    run_example,
    shorten_runs,
)
from tests.support.factories import slow_case, write_images
from tests.support.files import replace_text
from tests.support.processes import ROOT, run_command

# For each (page, heading): the file that its examples write, or None for their printed output, and
# a text that it must contain. Every other section must be read from EXAMPLES by a dedicated test.
FAST_EXAMPLES = {
    ("verdicts", "Seeds"): (None, "to do: 0 1 2 3 4 5\n"),
}
SLOW_EXAMPLES = {
    ("verdicts", "Defining a claim"): ("results/demo/verdicts.md", "beats the other two"),
    ("own-code", "Custom networks"): ("results/dcgan/table6.md", "Cross-entropy"),
    ("method", "Networks"): ("results/table2.md", "Perturbed convolutions"),
    ("method", "FID variants"): ("results/demo/resizes.md", "tensorflow"),
    ("overfitting", "Does PConv add to these methods?"): ("results/additive/all.md", "adds to ADA"),
    ("own-code", "Custom loss and augmentation"): ("results/noise/all.md", "add_noise(std=0.1)"),
    ("own-code", "Custom penalty"): ("results/slope/all.md", "Slope beats R1"),
    ("own-code", "Custom perturbation"): ("results/idea/table3.md", "jitter"),
    ("monitoring", "Training curves"): ("results/overfit/data_sizes.curve.csv", "d_heldout"),
    ("runs", "Commands"): ("my-run/run.json", "finished"),
    ("sharing", "Verifying results"): (None, "The weights are equal"),
    ("study", "A study in one file"): ("results/confirm/all.md", "Does the best cell beat Conv?"),
    ("study", "Fine-tuning"): ("results/transfer/transfer.md", "fine-tuned from"),
    ("study", "Custom images"): ("results/photos/comparison.md", "PConv"),
    ("tables", "Defining a table"): ("results/demo/ratios.md", "Neither layer was tuned"),
    ("verdicts", "Claims and verdicts"): ("results/demo/report.html", "not run"),
    ("verdicts", "Published values"): ("results/demo/table6.md", "12.34 ± 0.56"),
}
EXPECTED_OUTPUTS = FAST_EXAMPLES | SLOW_EXAMPLES

for_each_page = pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name
)
# The changelog also names commands and options that no longer exist.
for_each_manual_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture
def fast_study(study):
    """Return a study whose demo scale takes seconds, with this environment as its .venv."""
    demo_path = Path("params/scales/demo.yaml")
    demo_path.write_text(shorten_runs(demo_path.read_text()))
    Path(".venv").symlink_to(sys.prefix)
    return study


def list_anchors(path):
    """Return the anchors that GitHub generates for the headings of a Markdown file."""
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


def test_every_example_has_a_test():
    tested_sections = set(EXPECTED_OUTPUTS)
    for path in (ROOT / "tests").rglob("test_*.py"):
        tested_sections |= find_tested_sections(path.read_text())
    assert tested_sections == set(EXAMPLES)


def test_example_counts_as_tested_only_if_a_test_reads_it():
    source = (
        "USED = EXAMPLES['page', 'Indirect']\n"
        "UNUSED = EXAMPLES['page', 'Unused']\n"
        "def test_example(): run(USED, EXAMPLES['page', 'Direct'])\n"
    )
    assert find_tested_sections(source) == {("page", "Indirect"), ("page", "Direct")}


@pytest.mark.parametrize("section", [*FAST_EXAMPLES, *map(slow_case, SLOW_EXAMPLES)], ids=": ".join)
def test_example_produces_expected_output(section, fast_study, tmp_path):
    write_images(tmp_path / "photos/cats", 5)
    write_images(tmp_path / "photos/dogs", 5, 5)
    output = ""
    for block in EXAMPLES[section]:
        output += run_example(block, tmp_path)
    output_path, expected_text = EXPECTED_OUTPUTS[section]
    if output_path is not None:
        output = Path(output_path).read_text()
    assert expected_text in output


def test_layer_examples_convert_the_discriminator():
    namespace = {}
    for block in EXAMPLES["layer", "The layer as a library"]:
        exec(block.code, namespace)
    assert hasattr(namespace["discriminator"][2], "perturb")


@pytest.mark.slow
def test_make_demo_prints_table_and_figure_paths(fast_study):
    (block,) = EXAMPLES["README", "pconv"]
    command = shlex.split(block.code.splitlines()[0], comments=True)
    output = run_command(*command, "--file", ROOT / "Makefile", "--old-file", ".venv/installed")
    assert Path("results/quick/table3.md").read_text() in output
    assert "Job stats" not in output
    for figure_path in re.search(r"Figures: (\S+) and (\S+)", output).groups():
        assert Path(figure_path).exists()


def test_readme_table_quotes_committed_results():
    introduction = (ROOT / "README.md").read_text().partition("\n## ")[0]
    quoted_rows = re.findall(r"^\|.*", introduction, re.MULTILINE)
    committed_rows = (ROOT / "results/small/table3.md").read_text().splitlines()
    assert len(quoted_rows) > 2  # the header has two lines
    assert set(quoted_rows) <= set(committed_rows)


def test_readme_torch_command_matches_doctor_hint():
    (block,) = EXAMPLES["README", "Installation"]
    assert block.code.strip() in format_torch_install_hint(GpuInfo("0", "x", "V100", 7.0, 12.6))


@pytest.mark.slow
def test_readme_gpu_commands_build_all_tables(fast_study, tmp_path):
    """The demo's data and networks are substituted for the paper's."""
    scales_directory = Path("params/scales")
    paper_path = scales_directory / "paper.yaml"
    paper_path.rename(scales_directory / "full.yaml")
    shutil.copy(scales_directory / "demo.yaml", paper_path)
    replace_text(paper_path, "extends: paper", "extends: full")
    (block,) = EXAMPLES["README", "Running on a GPU"]
    assert re.search(r"Runs: \d+ done\n$", run_example(block, tmp_path))
    assert "## table8" in Path("results/all.md").read_text()


@pytest.mark.slow
def test_readme_results_are_rebuilt_from_records_without_data(study, tmp_path):
    Path(".venv").symlink_to(sys.prefix)
    shutil.copy(ROOT / "params/tables.yaml", "params")  # without the test study's table `pair`
    for scale in ("small", "followup"):
        if (ROOT / "results" / scale / "records").exists():
            shutil.copytree(ROOT / "results" / scale / "records", f"results/{scale}/records")
    (block,) = EXAMPLES["README", "Does PConv hold?"]
    assert "follow from the records" in run_example(block, tmp_path)
    assert not Path("data").exists()
    rebuilt_text = Path("results/small/all.md").read_text()
    assert rebuilt_text == (ROOT / "results/small/all.md").read_text()


@for_each_manual_page
def test_documented_commands_and_options_exist(page):
    commands = typer.main.get_command(app).commands
    for name, arguments in re.findall(r"`pconv ([a-z]+)([^`]*)`", page.read_text()):
        options = {option for parameter in commands[name].params for option in parameter.opts}
        assert set(re.findall(r"--[a-z]+", arguments)) <= options


@for_each_manual_page
def test_documented_make_targets_exist(page):
    makefile = (ROOT / "Makefile").read_text()
    for target in re.findall(r"(?:`|^)make ([a-z-]+)(?:`| +#)", page.read_text(), re.MULTILINE):
        assert f"\n{target}:" in makefile


@for_each_manual_page
def test_documented_modules_exist(page):
    for module_name in re.findall(r"`python -m ([\w.]+)", page.read_text()):
        assert find_spec(module_name) is not None


@for_each_manual_page
def test_documented_test_and_script_paths_exist(page):
    for path in re.findall(r"`(?:pytest [^`]*)?((?:tests|scripts)/[^\s`]+)`", page.read_text()):
        assert (ROOT / path).exists()


@for_each_page
def test_relative_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            assert anchor in list_anchors(path)


def test_settings_page_is_up_to_date():
    assert settings_page.PAGE.read_text() == settings_page.render_page()


def test_method_page_lists_every_assumption():
    text = (ROOT / "docs/method.md").read_text()
    assert [key for key in ASSUMPTIONS if f"`{key}" not in text] == []
