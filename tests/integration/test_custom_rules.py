"""Rules that a user appends to the Snakefile behave as in plain Snakemake."""

from pathlib import Path

import pytest

from tests.support.files import append_text, replace_text
from tests.support.processes import parse_job_counts, run_snakemake

CUSTOM_RULE = """
configfile: "config.yaml"

rule greet:
    input: "results/tiny/pair.csv"
    output: "greeting.txt"
    params: word=config["word"]
    shell: "echo {params.word} >{output}"
"""


@pytest.fixture
def greeting_path(built):
    Path("config.yaml").write_text("word: first\nseeds: [5]\n")
    append_text("Snakefile", CUSTOM_RULE)
    run_snakemake("greet")
    return Path("greeting.txt")


def test_changed_params_rerun_only_the_custom_rule(greeting_path):
    assert parse_job_counts(run_snakemake("greet", "--config", "word=second")) == {"greet": 1}
    assert greeting_path.read_text() == "second\n"


@pytest.mark.slow
def test_changed_command_reruns_only_the_custom_rule(greeting_path):
    replace_text("Snakefile", "echo ", "echo the ")
    assert parse_job_counts(run_snakemake("greet")) == {"greet": 1}
    assert greeting_path.read_text() == "the first\n"
