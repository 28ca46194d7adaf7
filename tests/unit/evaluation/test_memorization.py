import numpy as np
import pytest
import torch
from scipy import stats

from pconv.evaluation.memorization import compute_memorization_metrics, measure_memorization
from pconv.models.factory import build_discriminator
from tests.support.factories import make_run_config


@pytest.fixture
def discriminator():
    return build_discriminator(make_run_config(layer={"ratio": 0.5}), 2, torch.device("cpu")).eval()


def test_metrics_equal_closed_form_values_and_scipy():
    train_scores, heldout_scores = np.array([2, 1, 0.5, -1]), np.array([1, 0, -1, -2, -3])
    assert compute_memorization_metrics(train_scores, heldout_scores) == {
        "train_accuracy": 75,
        "heldout_accuracy": 20,
        "gap": 55,
        "auc": pytest.approx(stats.mannwhitneyu(train_scores, heldout_scores).statistic / 20),
    }


def test_measurement_is_reproducible(discriminator, subset):
    first, second = (measure_memorization(discriminator, subset, subset, 0) for _ in range(2))
    assert first == second


def test_only_perturbed_scores_differ_between_identical_subsets(discriminator, subset):
    values = measure_memorization(discriminator, subset, subset, 0)["values"]
    assert values["auc"] == 0.5
    assert values["auc_perturbed"] != 0.5


def test_measurement_does_not_change_discriminator_state(discriminator, subset):
    initial_state = {key: tensor.clone() for key, tensor in discriminator.state_dict().items()}
    measure_memorization(discriminator, subset, subset, 0)
    torch.testing.assert_close(discriminator.state_dict(), initial_state, rtol=0, atol=0)
