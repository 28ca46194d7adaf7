"""The adaptive probability of augmentation."""

import numpy as np
import pytest
import torch

from pconv.training.augment import AugmentationPipeline, apply_cutout, jitter_color
from pconv.training.losses import build_loss
from tests.support.factories import ADAPTIVE_RELATIVISTIC, make_run_config, make_trainer_and_sampler

SETTINGS = {"augment": ["color", "cutout"], "augment_target": 0.6, "augment_ramp_images": 40}


@pytest.mark.parametrize(("ramp_images", "interval"), [(6_400, 4), (2_000, 2), (300, 1)])
def test_probability_follows_ada_controller(ramp_images, interval, float64):
    pipeline = AugmentationPipeline(
        make_run_config(**SETTINGS | {"augment_ramp_images": ramp_images})
    )
    rng, window, expected, history = np.random.default_rng(0), [], 0, []
    for iteration, mean_score in enumerate([0] * 8 + [1.1] * 200 + [0.5] * 20, 1):
        signs = np.sign(rng.normal(mean_score, size=(2, 32)))
        window.append(signs)
        if len(window) == interval:
            change = np.sign(np.mean(window) - 0.6) * np.size(window) / ramp_images
            expected, window = np.clip(expected + change, 0, 1), []
        actual = pipeline.adapt_probability(torch.tensor(signs), torch.tensor(iteration)).item()
        assert actual == pytest.approx(expected, abs=1e-12)
        history.append(actual)
    assert history[7] == 0
    assert history[-1] < max(history) == 1


@pytest.mark.parametrize("probability", [0, 0.4, 1])
def test_each_augmentation_is_selected_per_image(probability, float64):
    def augment_image(image, row):
        if row[7] < probability:
            image = jitter_color(image, row[None, 0:3])
        return apply_cutout(image, row[None, 5:7]) if row[8] < probability else image

    torch.manual_seed(0)
    pipeline = AugmentationPipeline(make_run_config(**SETTINGS))
    pipeline.probability.fill_(probability)
    images, uniforms = torch.randn(20, 3, 8, 8, requires_grad=True), torch.rand(20, 9)
    outputs = (
        pipeline(images, uniforms),
        torch.cat(list(map(augment_image, images.split(1), uniforms))),
    )
    torch.testing.assert_close(
        *([output, *torch.autograd.grad(output.sin().sum(), images)] for output in outputs)
    )


def test_training_at_probability_zero_equals_training_without_augmentation():
    weights = []
    for settings in (SETTINGS, {}):
        trainer, sampler = make_trainer_and_sampler(make_run_config(**settings))
        trainer.train_step(sampler.sample(0))
        weights.append([trainer.generator.state_dict(), trainer.discriminator.state_dict()])
    torch.testing.assert_close(*weights)


def test_step_counts_real_images_of_all_d_updates():
    trainer, sampler = make_trainer_and_sampler(make_run_config(**SETTINGS))
    trainer.discriminator.bias.data.fill_(100)
    values = trainer.train_step(sampler.sample(0)).tolist()
    metrics = dict(zip(trainer.metric_names, values, strict=True))
    assert metrics["real_sign"] == 1
    assert metrics["augment_probability"] == pytest.approx(2 * 4 / 40)
    assert trainer.state_dict()["augmentation.probability"] == metrics["augment_probability"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"loss": "hinge"}, [-1, 1, 1]),
        ({"loss": "relativistic"}, [1, -1, 1]),
        ({"loss": "lsgan"}, [-1, -1, 1]),
        ({"loss": "lsgan", "lsgan_targets": (0, 1, 0)}, [1, 1, -1]),
    ],
)
def test_sign_is_relative_to_decision_boundary_of_loss(settings, expected):
    real_scores, fake_scores = torch.tensor([-1, 0.2, 0.7]), torch.tensor([-2, 0.3, 0.6])
    margins = build_loss(make_run_config(**settings)).real_margin(real_scores, fake_scores)
    assert margins.sign().tolist() == expected


def test_probability_rises_with_settings_of_replay_and_resume_tests():
    trainer, sampler = make_trainer_and_sampler(make_run_config(**ADAPTIVE_RELATIVISTIC), 2)
    probabilities = [trainer.train_step(sampler.sample(index))[-1].item() for index in range(3)]
    assert probabilities == pytest.approx([0, 0, 3 * 8 / 400])


def test_target_without_augmentation_is_a_conflict():
    key, reason = make_run_config(augment_target=0.6).find_config_conflict()
    assert key == "train.augment_target"
    assert "set `train.augment`" in reason
