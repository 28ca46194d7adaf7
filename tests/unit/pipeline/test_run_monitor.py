"""The events, grids and scores that a run writes while it trains."""

import random
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch

from pconv.commands.evaluate import evaluate_single_run
from pconv.commands.status import get_run_status
from pconv.config.run_spec import RunSpec
from pconv.evaluation.snapshot_scores import SnapshotScorer
from pconv.pipeline import run_monitor, stages
from pconv.pipeline.artifacts import RunArtifacts
from pconv.pipeline.curve_points import read_latest_point
from pconv.pipeline.run_monitor import RunMonitor
from pconv.training import checkpoints, training_loop
from pconv.utils.files import read_json
from tests.support.events import read_series, read_steps, read_values
from tests.support.factories import make_run_config, slow_case
from tests.support.files import append_text
from tests.support.planning import SCALE_PATH, plan_table, resolve_table

SCORE_TAG = "evaluation/FD-random (samples: 70, extractor: random)"
# Every forward pass changes state that no checkpoint contains, and samples from every generator.
STATEFUL_GENERATOR = """
import random
import numpy as np
import torch
from torch import nn

random.seed(0)
np.random.seed(0)

class Generator(nn.Module):
    def __init__(self, latent):
        super().__init__()
        self.linear = nn.utils.parametrizations.spectral_norm(nn.Linear(latent, 192))
        self.norm, self.call_count = nn.BatchNorm1d(192), 0

    def forward(self, z):
        self.call_count += 1
        offset = random.random() + np.random.rand() + torch.rand(()) + self.call_count / 100
        return (self.norm(self.linear(z)) + offset - 1.5).tanh().view(-1, 3, 8, 8)

def build(size, classes, latent):
    return Generator(latent)
"""


@pytest.fixture(autouse=True)
def _use_short_grid_interval(built, monkeypatch):
    monkeypatch.setattr(run_monitor, "MIN_GRID_INTERVAL", 2)


def make_artifacts(directory="run", every=2, samples=70, **settings):
    """Return a standalone run of 6 iterations on the images of the test study."""
    data = resolve_table().specs[0].run.data
    run_config = make_run_config(**{"log_every": 1} | settings).model_copy(update={"data": data})
    evaluate = {"samples": samples, "extractor": "random", "every": every}
    spec = RunSpec(run=run_config, evaluate=evaluate, machine={"device": "cpu"})
    return RunArtifacts(spec, Path(directory))


def train(artifacts):
    stages.run_train_stage(artifacts, [artifacts.spec])
    return artifacts


def train_without_monitor(artifacts, monitor=None):
    arguments = artifacts.spec.run, artifacts.subset, artifacts.run_directory, torch.device("cpu")
    return training_loop.train_run(*arguments, monitor)


def train_until_killed(artifacts, last_iteration):
    """Abort the run after `last_iteration` and its scores, without a checkpoint, as a kill does."""

    def save_or_abort(self, iteration, save=RunMonitor.save_outputs):
        if iteration > last_iteration:
            raise KeyboardInterrupt
        save(self, iteration)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunMonitor, "save_outputs", save_or_abort)
        train(artifacts)


def compute_curve(artifacts):
    evaluate_single_run(artifacts.spec, artifacts.run_directory)
    return read_json(artifacts.curve_path)["points"]


def test_every_statistic_has_a_series():
    train(make_artifacts(every=None, r1=1, d_learning_rate=1e-3))
    assert set(read_series("run/events")) == {
        *("loss/D", "loss/G", "loss/penalty", "samples"),
        *("output/real_score", "output/fake_score", "output/real_sign"),
        *("training/learning_rate", "training/d_learning_rate", "training/images_per_second"),
    }


def test_losses_equal_those_of_the_log():
    rows = train(make_artifacts(every=None)).read_log_rows()
    expected = [float(row["g_loss"]) for row in rows]
    assert read_values("run/events", "loss/G") == pytest.approx(expected, rel=1e-6)


def test_last_grid_shows_the_scored_weights():
    artifacts = train(make_artifacts(every=None, ema=0.5))
    evaluate_single_run(artifacts.spec, artifacts.run_directory)
    step, tensor = read_series("run/events")["samples"][-1]
    assert (step, tensor.string_val[2]) == (6, artifacts.grid_path.read_bytes())


@pytest.mark.parametrize(
    "settings",
    [{}, slow_case({"ema": 0.9}), {"ema": 0.9, "network": {"generator": "g.py:build"}}],
    ids=["batch_norm", "ema", "stateful_generator"],
)
def test_monitoring_does_not_change_the_weights(settings):
    Path("g.py").write_text(STATEFUL_GENERATOR)
    expected = train_without_monitor(make_artifacts("baseline", **settings))
    expected_random_values = random.random(), np.random.rand()
    actual = train(make_artifacts(**settings)).load_info()
    assert read_steps("run/events", SCORE_TAG) == [2, 4]
    assert (actual.id, actual.weights_sha256) == (expected.id, expected.weights_sha256)
    if "network" in settings:
        assert (random.random(), np.random.rand()) == expected_random_values


def test_snapshots_are_scored_and_deleted_during_training():
    artifacts = make_artifacts()
    train_until_killed(artifacts, 4)
    assert read_steps("run/events", SCORE_TAG) == [2, 4]
    assert not artifacts.list_snapshots()


def test_live_curve_equals_the_curve_of_stored_snapshots():
    class SnapshotSaver(training_loop.Monitor):
        def start(self, trainer, completed_iterations):
            self.networks = trainer.generator, trainer.discriminator

        def save_outputs(self, iteration):
            if iteration in (2, 4):
                checkpoints.save_snapshot(Path("stored"), iteration, *self.networks)

    stored = make_artifacts("stored")
    train_without_monitor(stored, SnapshotSaver())
    expected = compute_curve(stored)
    assert [point["iteration"] for point in expected] == [2, 4, 6]
    assert compute_curve(train(make_artifacts())) == expected


def test_score_series_ends_with_the_final_score():
    artifacts = train(make_artifacts())
    points = compute_curve(artifacts)
    expected = [points[0]["fd"], points[1]["fd"], read_json(artifacts.score_path)["values"]["fd"]]
    assert read_values("run/events", SCORE_TAG) == pytest.approx(expected, rel=1e-6)


def test_shared_run_is_scored_with_the_settings_of_each_table():
    first, second = make_artifacts(every=2), make_artifacts(every=3, samples=80)
    stages.run_train_stage(first, [first.spec, second.spec])
    assert read_steps("run/events", SCORE_TAG) == [2, 3, 4]
    assert read_steps("run/events", SCORE_TAG.replace("70", "80")) == [2, 3, 4]


def test_failed_scoring_leaves_the_snapshots_to_the_curve_stage(monkeypatch, capsys):
    def raise_error(self, path):
        raise torch.OutOfMemoryError("CUDA out of memory")

    with monkeypatch.context() as patch:
        patch.setattr(SnapshotScorer, "score_snapshot", raise_error)
        artifacts = train(make_artifacts())
    assert "CUDA out of memory" in capsys.readouterr().err
    assert [point["iteration"] for point in compute_curve(artifacts)] == [2, 4, 6]


def assert_complete_series():
    assert read_steps("run/events", "loss/D") == [1, 2, 3, 4, 5, 6]
    assert read_steps("run/events", "samples") == [2, 4, 6]
    assert read_steps("run/events", SCORE_TAG) == [2, 4]


@pytest.mark.parametrize("checkpoint_every", [slow_case(2), 3, slow_case(100)])
def test_series_continue_after_a_kill(checkpoint_every):
    artifacts = make_artifacts(checkpoint_every=checkpoint_every)
    train_until_killed(artifacts, 5)
    (event_path,) = Path("run/events").iterdir()
    event_path.write_bytes(event_path.read_bytes()[:-7])
    train(artifacts)
    assert_complete_series()


def test_series_continue_after_sigterm_during_scoring(monkeypatch):
    def send_sigterm(self, path):
        signal.raise_signal(signal.SIGTERM)
        pytest.fail("SIGTERM did not abort the scoring")

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setattr(SnapshotScorer, "score_snapshot", send_sigterm)
        train(make_artifacts())
    train(make_artifacts())
    assert_complete_series()


def test_checkpoints_and_resumes_add_no_step():
    train_until_killed(make_artifacts(every=None, log_every=3, checkpoint_every=4), 5)
    train(make_artifacts(every=None, log_every=3, checkpoint_every=4))
    assert read_steps("run/events", "loss/D") == [1, 3, 6]


def test_points_after_the_checkpoint_are_discarded():
    train_until_killed(make_artifacts(checkpoint_every=3), 5)
    artifacts = train(make_artifacts(every=5))
    assert [point["iteration"] for point in compute_curve(artifacts)] == [2, 5, 6]


def test_resumed_run_without_events_gets_those_of_its_log():
    train_until_killed(make_artifacts(every=None, checkpoint_every=3), 5)
    shutil.rmtree("run/events")
    train(make_artifacts(every=None))
    assert read_steps("run/events", "loss/D") == [1, 2, 3, 4, 5, 6]


def test_status_shows_the_latest_score():
    append_text(Path(SCALE_PATH), "evaluate.every: 1\ntrain.checkpoint_every: 2\n")
    artifacts = RunArtifacts(resolve_table().specs[0])
    shutil.rmtree("results")
    shutil.rmtree(artifacts.run_directory)
    train_until_killed(artifacts, 2)
    status = get_run_status(plan_table().runs[0])
    score = read_latest_point(artifacts)["fd"]
    assert status.format_details() == f"at iteration 2 of 4; FD-random {score:.4g} at iteration 2"
