"""Each regularizer's value and gradient, compared in float64 with its formula."""

import copy

import numpy as np
import pytest
import safetensors.torch
import torch

from pconv.training import training_loop
from pconv.training.penalties import DiscriminatorContext
from tests.support import reference_networks
from tests.support.factories import make_run_config, make_trainer_and_sampler
from tests.support.operation_counter import count_step_operations

pytestmark = pytest.mark.usefixtures("float64")
LABELS = torch.tensor([0, 1, 1, 0])


def sample_real_and_fake():
    return torch.randn(4, 3, 8, 8), torch.randn(4, 3, 8, 8) / 2 + 1


def compute_gradients(value, network):
    return torch.autograd.grad(value, list(network.parameters()), materialize_grads=True)


class PenaltyComparison:
    """A discriminator with one penalty, and a copy that runs the reference forward pass."""

    def __init__(self, **train_settings):
        run_config = make_run_config(layer={"kind": "none"}, **train_settings)
        trainer, _ = make_trainer_and_sampler(run_config, 2)
        (self.penalty,) = trainer.penalties.values()
        self.discriminator = trainer.discriminator
        self.reference = copy.deepcopy(trainer.discriminator)

    def score_with_reference(self, images):
        return reference_networks.discriminate(self.reference, images, LABELS)

    def assert_penalty_equals(self, expected, real, fake, iteration=1):
        """Compare the value and D's gradients, and return the value."""
        network = self.discriminator
        scores = network(real, LABELS), network(fake, LABELS)
        context = DiscriminatorContext(network, network, LABELS, *scores, torch.tensor(iteration))
        torch.manual_seed(5)
        actual = self.penalty(context, real, fake)
        torch.testing.assert_close(
            [actual, *compute_gradients(actual, network)],
            [expected, *compute_gradients(expected, self.reference)],
            rtol=1e-9,
            atol=1e-10,
        )
        return actual.item()


@pytest.mark.parametrize("name", ["r1", "r2"])
def test_gradient_penalty_equals_formula(name):
    comparison = PenaltyComparison(**{name: 3})
    real, fake = sample_real_and_fake()
    for images in (real, fake):  # each pass runs one power iteration
        comparison.score_with_reference(images)
    x = {"r1": real, "r2": fake}[name].clone().requires_grad_()
    gradients = [
        torch.autograd.grad(score, x, create_graph=True)[0][index]
        for index, score in enumerate(comparison.score_with_reference(x))
    ]
    expected = 3 / 2 * sum(gradient.norm() ** 2 for gradient in gradients) / 4
    assert comparison.assert_penalty_equals(expected, real, fake) > 0


def test_lecam_equals_formula():
    comparison, values, averages = PenaltyComparison(lecam=0.3, lecam_start=3), [], None
    for iteration in range(1, 6):
        real, fake = sample_real_and_fake()
        if iteration > 3:
            real, fake = fake, real  # so that each term is nonzero in some iteration
        real_scores = comparison.score_with_reference(real)
        fake_scores = comparison.score_with_reference(fake)
        means = np.array([real_scores.mean().item(), fake_scores.mean().item()])
        averages = means if iteration < 3 else 0.99 * averages + 0.01 * means
        real_term = ((real_scores - averages[1]).relu() ** 2).mean()
        fake_term = ((averages[0] - fake_scores).relu() ** 2).mean()
        weight = 0 if iteration < 3 else 0.3
        expected = weight * (real_term + fake_term)
        values.append(comparison.assert_penalty_equals(expected, real, fake, iteration))
    assert values[:2] == [0, 0]
    assert sum(values) > 0


def test_balanced_consistency_equals_formula():
    def flip_and_translate(image, uniforms):
        image = (image.flip(2) if uniforms[0] < 0.5 else image).numpy()
        top, left = int(uniforms[1] * 3), int(uniforms[2] * 3)
        return np.pad(image, ((0, 0), (1, 1), (1, 1)))[:, top : top + 8, left : left + 8]

    comparison = PenaltyComparison(consistency=10)
    real, fake = sample_real_and_fake()
    original_scores = comparison.score_with_reference(real), comparison.score_with_reference(fake)
    torch.manual_seed(5)
    augmented = np.stack(list(map(flip_and_translate, [*real, *fake], torch.rand(8, 3))))
    expected = 10 * sum(
        ((scores - comparison.score_with_reference(images)) ** 2).mean()
        for scores, images in zip(original_scores, torch.tensor(augmented).chunk(2), strict=True)
    )
    assert comparison.assert_penalty_equals(expected, real, fake) > 0


def test_penalty_changes_update_but_not_logged_loss():
    losses, weights = [], []
    for r1 in (0, 100):
        trainer, sampler = make_trainer_and_sampler(make_run_config(d_steps=1, r1=r1))
        losses.append(trainer.train_step(sampler.sample(0))[0])
        weights.append(trainer.discriminator.linear.weight)
    assert torch.equal(*losses)
    assert not torch.equal(*weights)


def test_moving_average_equals_formula():
    trainer, sampler = make_trainer_and_sampler(make_run_config(ema=0.75))
    baseline, _ = make_trainer_and_sampler(make_run_config())
    expected = {key: tensor.clone() for key, tensor in baseline.generator.state_dict().items()}
    for step_index in range(3):
        trainer.train_step(sampler.sample(step_index))
        baseline.train_step(sampler.sample(step_index))
        for key, tensor in baseline.generator.state_dict().items():
            is_averaged = tensor.is_floating_point()
            expected[key] = 0.75 * expected[key] + 0.25 * tensor if is_averaged else tensor
    torch.testing.assert_close(trainer.g_average.get_weights(), expected)


def test_final_weights_are_moving_average(subset, tmp_path):
    run_config = make_run_config(ema=0.999_999_9)
    training_loop.train_run(run_config, subset, tmp_path / "run", torch.device("cpu"))
    saved = safetensors.torch.load_file(tmp_path / "run/generator.safetensors")["conv.weight"]
    untrained, _ = make_trainer_and_sampler(make_run_config())
    assert 0 < (saved - untrained.generator.conv.weight).abs().max() < 1e-8


def test_disabled_regularizers_have_no_state():
    trainer, _ = make_trainer_and_sampler(make_run_config(lecam_start=1))
    assert not trainer.penalties
    assert not [key for key in trainer.state_dict() if "average" in key]


def test_disabled_regularizers_add_no_operations():
    disabled_count = count_step_operations(make_run_config(lecam_start=1, r1=0, ema=0))
    assert disabled_count < count_step_operations(make_run_config(ema=0.5))
