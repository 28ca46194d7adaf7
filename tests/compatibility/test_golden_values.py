"""Pinned IDs and values. IDs must never change. Values change only with a new method, which also
increments the stage's version, or with new random streams, after which they are pinned again."""

import shutil

import numpy as np
import pytest
import torch
from torch import nn

from pconv.config import stage_versions
from pconv.config.schema import LAYER_KINDS, EvaluationConfig
from pconv.config.study import Study
from pconv.evaluation import extractors, inception, metrics
from pconv.evaluation.memorization import measure_memorization
from pconv.evaluation.sampling import generate_samples
from pconv.models.factory import build_discriminator, build_generator
from pconv.pipeline.record_index import load_record_index
from pconv.utils.hashing import hash_json
from tests.support.factories import make_run_config, make_trainer_and_sampler
from tests.support.pinned_values import SMALL_DIGESTS
from tests.support.processes import ROOT

CPU = torch.device("cpu")
PAPER_IDS = {
    "table3": "155cd2f6d34b",
    "table4": "aaf2c145637e",
    "table5": "0af44779b34a",
    "table6": "9537eec7cd84",
    "table7": "42476efd8542",
    "table8": "659f4d3e96c3",
}
# A hash of all run IDs in each table. The committed records belong to these runs.
SMALL_IDS = {
    "table3": "fa8179625453",
    "table4": "77dda8636c47",
    "table5": "b8cdefc2da62",
    "table6": "316feba1187b",
    "table7": "f640edc0f2c9",
    "readings": "a3ebd6848ad5",
    "rivals": "2a54cfd1d1bc",
    "data_sizes": "6a01eb028b58",
}
STAGE_VALUES = {  # by stage and version
    ("SUBSET", 3): [4021.0],
    ("SAMPLE", 1): [122.3, 117.31],
    ("FEATURES", 1): [0.18341, 0.082704, 0.23193],
    ("SCORE", 1): [0.022033, -0.013067, 0.98, 0.94, 1.4117],
    ("MEMORIZATION", 1): [0.36806, -1.218],
}
RUN_SETTINGS = {
    **{kind: {"layer": {"kind": kind}} for kind in LAYER_KINDS},
    **{loss: {"loss": loss} for loss in ("ce", "ce_minimax", "lsgan")},
    "rescaled": {"layer": {"rescale": True, "factor": "channel", "per": "batch"}},
    "augmented": {"augment": ["color", "translation", "cutout"], "flip": True, "dequantize": True},
    "penalties": {"r1": 1, "lecam": 1, "lecam_start": 1, "consistency": 1},
}
# D's and G's loss in the second iteration, by version of the training stage.
LOSSES = {
    1: {
        "none": [1.774907, 0.317535],
        "pconv": [1.858032, 0.089601],
        "sdrop": [1.994671, 0.045961],
        "sdrop_random": [1.885211, 0.123133],
        "sdrop_gaussian": [1.855014, 0.373756],
        "ce": [1.365441, 1.010336],
        "ce_minimax": [1.364415, -0.611587],
        "lsgan": [0.923764, 0.571027],
        "rescaled": [1.93939, 0.358372],
        "augmented": [2.489023, 0.526182],
        "penalties": [2.197761, -0.075825],
    }
}
# The mean and standard deviation of a stub network's features, by `evaluate.resize`.
INCEPTION_FEATURES = {
    "clean": [0.0904712, 0.0624567],
    "tensorflow": [0.0774327, 0.0605137],
    "bilinear": [0.0745029, 0.056524],
}


def test_paper_run_ids_are_pinned(study):
    actual = {name: Study().resolve_table("paper", name).specs[-1].run.id for name in PAPER_IDS}
    assert actual == PAPER_IDS


def test_small_run_ids_are_pinned(study):
    tables = Study().resolve_tables("small")
    actual = {table.name: hash_json([spec.run.id for spec in table.specs]) for table in tables}
    assert {name: actual[name] for name in SMALL_IDS} == SMALL_IDS


def test_preregistered_followup_run_ids_are_pinned(study):
    run_ids = [spec.run.id for table in Study().resolve_tables("followup") for spec in table.specs]
    assert len(set(run_ids)) == 70
    assert hash_json(run_ids) == "2b6900f05c00"


@pytest.mark.parametrize("scale", ["small", "pilot_batch8", "pilot_batch16"])
def test_every_committed_record_matches_a_run_on_the_pinned_images(scale, study):
    shutil.copytree(ROOT / "params", "params", dirs_exist_ok=True)  # with the pilots
    shutil.copytree(ROOT / "results" / scale / "records", f"results/{scale}/records")
    record_index, matches = load_record_index(scale), []
    for table in Study().resolve_tables(scale):
        matches += filter(None, (record_index.find_match(table, spec) for spec in table.specs))
    committed_ids = {path.name[:12] for path in record_index.store.scale_directory.glob("*.json")}
    assert matches
    assert {match.record.run.id for match in matches} == committed_ids
    for match in matches:
        digests = {name: subset.digest for name, subset in match.dataset_version.subsets.items()}
        assert digests == SMALL_DIGESTS


@pytest.mark.parametrize("name", RUN_SETTINGS)
def test_training_losses_are_pinned(name, float64):
    run_config = make_run_config(learning_rate=0.002, **RUN_SETTINGS[name])
    trainer, sampler = make_trainer_and_sampler(run_config, 2)
    trainer.train_step(sampler.sample(0))
    losses = trainer.train_step(sampler.sample(1))[:2].tolist()
    assert losses == pytest.approx(LOSSES[stage_versions.TRAIN][name], abs=2e-6)


@pytest.mark.parametrize("resize", INCEPTION_FEATURES)
def test_inception_preprocessing_is_pinned(resize):
    torch.manual_seed(0)
    stub = nn.Sequential(nn.Conv2d(3, 128, 9, 8), nn.ReLU(), nn.AdaptiveAvgPool2d(4), nn.Flatten())
    extractor = extractors.Extractor(
        lambda images: stub(inception.normalize_images(images)), inception.INPUT_SIZE, resize, CPU
    )
    pixels = np.random.RandomState(0).randint(256, size=(1, 12, 12, 3), dtype=np.uint8)
    features = next(extractor([pixels]))
    assert [features.mean(), features.std()] == pytest.approx(INCEPTION_FEATURES[resize], rel=1e-4)


def assert_pinned(stage, values):
    """The values are looked up by the stage's current version, so incrementing a version without
    pinning its values fails, as does changing the values without an increment."""
    expected = STAGE_VALUES[stage, getattr(stage_versions, stage)]
    assert values == pytest.approx(expected, rel=2e-3)


def test_subset_digest_is_pinned(subset):
    assert_pinned("SUBSET", [int(subset.digest[:3], 16)])


def test_samples_are_pinned():
    generator = build_generator(make_run_config(), 2, CPU).eval()
    samples = torch.cat(list(generate_samples(generator, 300, 0)))
    assert_pinned("SAMPLE", samples[[0, 299]].float().mean((1, 2, 3)).tolist())


def test_random_extractor_features_are_pinned(subset):
    extractor = extractors.load_extractor(EvaluationConfig(extractor="random"), CPU)
    assert_pinned("FEATURES", next(extractor(subset.iter_chunks()))[0, :3].tolist())


def test_metrics_are_pinned():
    feature_sets = np.random.RandomState(0).rand(2, 50, 4)
    real, fake = (metrics.summarize_features([features], 50) for features in feature_sets)
    additional_values = metrics.compute_additional_metrics(real, fake, 5 * np.eye(3, 5)).values()
    assert_pinned("SCORE", [metrics.compute_frechet_distance(real, fake), *additional_values])


def test_memorization_is_pinned(subset):
    result = measure_memorization(build_discriminator(make_run_config(), 2, CPU), subset, subset, 0)
    values = [result["values"]["auc_perturbed"], result["histogram"]["edges"][0]]
    assert_pinned("MEMORIZATION", values)
