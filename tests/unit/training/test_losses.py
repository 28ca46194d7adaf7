import math

import pytest
import torch

from pconv.training.losses import build_loss
from tests.support.factories import make_run_config


def log_sigmoid(x):
    return math.log(1 / (1 + math.exp(-x)))


REAL_SCORES, FAKE_SCORES = torch.tensor([2, 0.5]), torch.tensor([-3.0, 0])
CROSS_ENTROPY = -(log_sigmoid(2) + log_sigmoid(0.5) + log_sigmoid(3) + log_sigmoid(0)) / 2


@pytest.mark.parametrize(
    ("loss", "d_loss", "g_loss"),
    [
        ("hinge", (0 + 0.5) / 2 + (0 + 1) / 2, 1.5),
        ("lsgan", (1 + 0.25) / 4 + (9 + 0) / 4, (16 + 1) / 4),
        ("ce", CROSS_ENTROPY, -(log_sigmoid(-3) + log_sigmoid(0)) / 2),
        ("ce_minimax", CROSS_ENTROPY, (log_sigmoid(3) + log_sigmoid(0)) / 2),
        (
            "relativistic",
            -(log_sigmoid(5) + log_sigmoid(0.5)) / 2,
            -(log_sigmoid(-5) + log_sigmoid(-0.5)) / 2,
        ),
    ],
)
def test_losses_equal_closed_form_values(loss, d_loss, g_loss):
    functions = build_loss(make_run_config(loss=loss))
    assert functions.discriminator(REAL_SCORES, FAKE_SCORES) == pytest.approx(d_loss)
    assert functions.generator(REAL_SCORES, FAKE_SCORES) == pytest.approx(g_loss)
