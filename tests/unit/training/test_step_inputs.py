"""The batch loader and the input sampler."""

import numpy as np
import pytest
import torch

from pconv.training.data_loader import BatchLoader
from pconv.training.step_inputs import InputSampler
from pconv.training.trainer import GanTrainer
from tests.support.factories import make_run_config, make_trainer_and_sampler

CPU = torch.device("cpu")


def make_indexed_loader(image_count, seed=0):
    """Every pixel of image i has the value i, and its label is i mod 2."""
    indices = np.arange(image_count)
    images = np.tile(indices.astype(np.uint8)[:, None, None, None], (1, 8, 8, 3))
    return BatchLoader(images, indices % 2, seed, CPU)


def get_image_indices(images):
    return ((images[:, 0, 0, 0] + 1) * 127.5).round().int().tolist()


def read_indices(loader, batch_count):
    batches = [loader.read_batch(batch_index, 4)[0] for batch_index in range(batch_count)]
    return get_image_indices(torch.cat(batches))


def sample_inputs(class_count=0, step_index=0, **settings):
    _, sampler = make_trainer_and_sampler(make_run_config(**settings), class_count)
    return sampler.sample(step_index)


def test_each_epoch_is_a_new_permutation():
    indices = read_indices(make_indexed_loader(10), 5)
    assert sorted(indices[:10]) == list(range(10))
    assert sorted(indices[10:]) == list(range(10))
    assert indices[:10] != indices[10:]


def test_batch_read_out_of_order_has_labels_of_its_images():
    loader = make_indexed_loader(10)
    indices = read_indices(loader, 5)
    assert loader.read_batch(2, 4)[1].tolist() == [index % 2 for index in indices[8:12]]


def test_image_order_depends_on_seed():
    first, second = (read_indices(make_indexed_loader(10, seed), 1) for seed in (0, 1))
    assert first != second


def test_iteration_has_five_new_d_batches_and_one_double_g_batch_all_perturbed():
    run_config = make_run_config(d_steps=5)
    trainer, batches, is_perturbed = GanTrainer(run_config, 0, CPU), [], []
    trainer.discriminator.register_forward_pre_hook(lambda _, inputs: batches.append(inputs[0]))
    trainer.discriminator.blocks[1].conv1.perturb.register_forward_hook(
        lambda _, inputs, output: is_perturbed.append(not torch.equal(inputs[0], output))
    )
    sampler = InputSampler(
        run_config, 0, make_indexed_loader(40), trainer.discriminator.sample_masks
    )
    trainer.train_step(sampler.sample(0))
    assert [(len(x), x.requires_grad) for x in batches] == [(4 + 4, False)] * 5 + [(8, True)]
    assert len({index for x in batches[:5] for index in get_image_indices(x[:4])}) == 20
    assert len({x[4:].sum().item() for x in batches[:5]}) == 5
    assert is_perturbed == [True] * 6
    assert trainer.d_adam.step_counts[0] == 5
    assert trainer.g_adam.step_counts[0] == 1


def test_noise_masks_and_augmentation_have_separate_streams():
    full = sample_inputs(2, 3, augment=True, flip=True)
    baseline = sample_inputs(2, 3, layer={"kind": "none"})
    only_masks = sample_inputs(2, 3)
    only_augmentation = sample_inputs(2, 3, augment=True, layer={"kind": "none"})
    assert torch.equal(baseline.noise, full.noise)
    assert torch.equal(baseline.labels, full.labels)
    assert torch.equal(only_masks.masks, full.masks)
    assert torch.equal(only_augmentation.augmentation, full.augmentation)


def test_dequantization_adds_up_to_one_gray_level():
    offsets = (sample_inputs(dequantize=True).real - sample_inputs().real) * 128
    assert offsets.min() >= 0
    assert offsets.max() <= 1.001
    assert offsets.mean() == pytest.approx(0.5, abs=0.05)


def test_flip_mirrors_half_of_the_real_images(float64):
    original, images = sample_inputs(batch=200).real, sample_inputs(batch=200, flip=True).real
    is_unchanged = (images == original).flatten(1).all(1)
    is_flipped = (images == original.flip(3)).flatten(1).all(1)
    assert (is_unchanged ^ is_flipped).all()
    assert is_flipped.double().mean() == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize(
    ("penalty", "shares_labels"), [("consistency", True), ("r2", True), ("r1", False)]
)
def test_generated_images_get_real_labels_only_if_penalty_needs_them(penalty, shares_labels):
    run_config = make_run_config(**{penalty: 1})
    _, sampler = make_trainer_and_sampler(run_config, 2)
    real_labels, fake_labels = sampler.sample(0).split_updates(run_config.train)[0].labels.chunk(2)
    assert torch.equal(real_labels, fake_labels) == shares_labels


def test_paired_loss_gives_every_update_new_real_images_and_shared_labels():
    run_config = make_run_config(loss="relativistic")
    masks = GanTrainer(run_config, 2, CPU).discriminator.sample_masks
    sampler = InputSampler(run_config, 2, make_indexed_loader(16), masks)
    updates = sampler.sample(0).split_updates(run_config.train)
    indices = [get_image_indices(update.real) for update in updates]
    assert list(map(len, indices)) == [4, 4, 8]
    assert len(set().union(*indices)) == 16
    for update, image_indices in zip(updates, indices, strict=True):
        assert update.labels.tolist() == 2 * [index % 2 for index in image_indices]
