"""Evaluation as the pipeline runs it: the preflight check, the stages and the FID self-check."""

import re
import subprocess

import numpy as np
import pytest
import torch
from torch_fidelity.metric_isc import isc_features_to_metric

from pconv.config import paper_protocol
from pconv.config.run_spec import RunSpec
from pconv.config.schema import EvaluationConfig
from pconv.errors import UserError
from pconv.evaluation import extractors, inception_weights, self_check
from pconv.evaluation.backends import NUMPY, TorchBackend
from pconv.evaluation.features import Extractor
from pconv.evaluation.metrics import summarize_features
from pconv.evaluation.reference_statistics import ReferenceStatistics
from pconv.pipeline import preflight, stages
from pconv.pipeline.artifacts import RunArtifacts
from pconv.pipeline.stages import STAGES
from pconv.utils.files import atomic_write, read_json
from pconv.utils.hashing import hash_file
from tests.support.factories import make_run_config
from tests.support.processes import ROOT, run_python

CPU = torch.device("cpu")
SCORING_CODE = """
import sys
import numpy as np
import pconv.pipeline.stages
from pconv.evaluation import frechet_distance
from pconv.evaluation.metrics import summarize_features
from pconv.evaluation.reference_statistics import ReferenceStatistics
features = np.eye(5)
ReferenceStatistics(summarize_features([features], 5), np.eye(2, 6)).compute_scores([features], 5)
print("torch" in sys.modules)
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_artifacts(subset, run_directory=None, **evaluation_settings) -> RunArtifacts:
    spec = RunSpec(
        run=make_run_config(iterations=1),
        evaluate=EvaluationConfig(**evaluation_settings),
        machine={"device": "cpu"},
    )
    artifacts = RunArtifacts(spec, run_directory)
    artifacts.subset = artifacts.reference_subset = subset
    return artifacts


def test_preflight_reports_weights_that_do_not_load(tmp_path, monkeypatch):
    path = tmp_path / inception_weights.INCEPTION_FILE
    torch.save({"fc.weight": torch.zeros(1)}, path)
    monkeypatch.setattr(inception_weights, "INCEPTION_SHA256", hash_file(path))
    checks = preflight.TorchChecks(extractors=(EvaluationConfig(weights=str(path)),))
    (error,) = checks.collect_errors()
    assert "inception failed to run: RuntimeError" in error


def test_preflight_rejects_non_finite_features(monkeypatch):
    stub = Extractor(lambda images: images.mean((2, 3)) * torch.nan, 8, "clean", CPU)
    monkeypatch.setattr(extractors, "load_extractor", lambda *_: stub)
    with pytest.raises(UserError, match="non-finite features"):
        preflight.fetch_extractor(EvaluationConfig())


def test_sample_stage_with_torch_backend_writes_same_score(subset, tmp_path, monkeypatch):
    two_jobs = make_artifacts(subset, tmp_path / "numpy", extractor="random", samples=70)
    one_job = make_artifacts(subset, tmp_path / "torch", extractor="random", samples=70)
    features = extractors.load_extractor(one_job.spec.evaluate, CPU)(subset.iter_chunks())
    with atomic_write(one_job.reference_path) as path:
        ReferenceStatistics(summarize_features(features, subset.count), np.eye(3, 65)).save(path)
    STAGES["train"].run(two_jobs, [])
    STAGES["sample"].run(two_jobs, [])
    assert not STAGES["evaluate"].is_done(two_jobs)
    STAGES["evaluate"].run(two_jobs, [])

    monkeypatch.setattr(stages, "select_backend", TorchBackend)
    STAGES["train"].run(one_job, [])
    STAGES["sample"].run(one_job, [])
    assert STAGES["evaluate"].is_done(one_job)
    assert not one_job.features_path.exists()
    actual, expected = read_json(one_job.score_path), read_json(two_jobs.score_path)
    assert actual == expected | {"values": pytest.approx(expected["values"], rel=1e-6)}


def test_evaluate_stage_does_not_import_torch():
    assert run_python(SCORING_CODE, env={"PYTHONPATH": str(ROOT)}) == "False\n"


@pytest.fixture
def run_reference_stage(subset, monkeypatch, capsys):
    """Run the stage with a stub extractor. Return its output, and torch-fidelity's score."""
    classifier = np.eye(3, 4, dtype=np.float32) / 4
    stub = Extractor(lambda images: images[..., 0, 0], 8, "clean", CPU, classifier)
    monkeypatch.setattr(extractors, "load_extractor", lambda *_: stub)

    def run_stage(**evaluation_settings):
        artifacts = make_artifacts(subset, **evaluation_settings)
        STAGES["reference"].run(artifacts, [])
        logits = torch.tensor(
            ReferenceStatistics.load(artifacts.reference_path).summary.subsample / 4
        )
        return capsys.readouterr().out, isc_features_to_metric(logits, 1)["inception_score_mean"]

    return run_stage


@pytest.fixture
def subset_is_cifar10(subset, monkeypatch):
    monkeypatch.setitem(paper_protocol.CIFAR10_DIGESTS, "all", subset.digest)


def test_self_check_prints_inception_score_of_cifar10(run_reference_stage, subset_is_cifar10):
    output, expected_score = run_reference_stage(resize="tensorflow")
    assert f"{expected_score:.2f}, DOES NOT AGREE with the published 11.24" in output


def test_self_check_is_not_comparable_with_other_resize(run_reference_stage, subset_is_cifar10):
    output, _ = run_reference_stage(resize="clean")
    assert "is not comparable with the published 11.24" in output


def test_self_check_is_skipped_for_other_extractor(run_reference_stage, subset_is_cifar10):
    assert run_reference_stage(extractor="random")[0] == ""


def test_self_check_is_skipped_for_other_images(run_reference_stage):
    assert run_reference_stage(resize="tensorflow")[0] == ""


@pytest.mark.parametrize(("score", "agrees"), [(11.237, True), (11.15, False), (np.nan, False)])
def test_agreement_requires_score_within_tolerance(score, agrees):
    assert ("agrees with" in self_check.format_message(score, "tensorflow")) == agrees


def test_self_check_shuffles_rows_into_ten_splits(capsys):
    features = 50 * np.eye(10, dtype=np.float32).repeat(5_000, 0)  # sorted by class
    chunks = np.array_split(features, 7)
    output = self_check.report_inception_score(chunks, np.eye(10, 11), "clean", NUMPY)
    assert np.array_equal(np.concatenate(list(output)), features)
    assert "Score, 9.99," in capsys.readouterr().out


@pytest.mark.parametrize("exit_code", [0, 1])
def test_reference_rule_copies_self_check_to_console(exit_code):
    """The rule `reference` inherits the shell command of `train`."""
    rule = (ROOT / "workflow/rules/stages.smk").read_text().split("use rule train as reference")[0]
    command = "".join(re.findall(r'"(.*)"', rule.split("shell:")[1])).replace("{log:q}", "job.log")
    message = self_check.format_message(11.24, "tensorflow")
    stub = f'pconv() {{ echo progress; echo "{message}"; return {exit_code}; }}; '
    result = subprocess.run(["bash", "-c", stub + command], capture_output=True)
    assert result.returncode == exit_code
    assert result.stderr.decode().strip() == ("" if exit_code else message)
