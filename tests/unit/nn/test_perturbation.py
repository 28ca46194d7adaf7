"""The distribution of each kind's masks."""

import pytest
import torch
from scipy import stats

from pconv.nn.perturbation import Perturbation

CPU = torch.device("cpu")
MASK_COUNT = 4000


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)


def sample_masks(channel_count=40, **options):
    return Perturbation(**options).sample_masks(MASK_COUNT, channel_count, CPU)


@pytest.mark.parametrize(
    ("ratio", "channel_count", "expected_count"), [(0.1, 128, 13), (0.4, 64, 26), (0, 8, 0)]
)
def test_pconv_scales_exact_fraction_of_channels(ratio, channel_count, expected_count):
    assert ((sample_masks(channel_count, ratio=ratio) != 1).sum(1) == expected_count).all()


def test_pconv_selects_channels_uniformly():
    assert stats.chisquare((sample_masks(ratio=0.25) != 1).sum(0).double()).pvalue > 0.01


def test_pconv_shares_one_uniform_factor_per_mask():
    masks = sample_masks(ratio=0.25)
    factors = masks[masks != 1].view(MASK_COUNT, 10)
    assert (factors == factors[:, :1]).all()
    assert stats.kstest(factors[:, 0], "uniform").pvalue > 0.01


def test_per_channel_factors_are_uniform_in_factor_range():
    masks = sample_masks(ratio=0.25, factor="channel", factor_range=(0, 2))
    factors = masks[masks != 1].view(MASK_COUNT, 10)
    assert factors.std(1).min() > 0
    assert stats.kstest(factors.flatten(), "uniform", (0, 2)).pvalue > 0.01


def test_sdrop_zeroes_exact_fraction_of_channels():
    sorted_masks = sample_masks(kind="sdrop", ratio=0.3).sort().values
    assert sorted_masks.unique(dim=0).tolist() == [[0] * 12 + [1] * 28]


def test_sdrop_random_samples_ratio_per_mask():
    fractions = (sample_masks(1000, kind="sdrop_random", ratio=0.3) == 0).float().mean(1)
    assert stats.kstest(fractions, "uniform", (0.2, 0.2)).pvalue > 0.01


def test_sdrop_random_clips_negative_ratios():
    is_identity = (sample_masks(1000, kind="sdrop_random", ratio=0.05) == 1).all(1)
    assert is_identity.float().mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(("gaussian", "std"), [("variance", 0.4), ("std", 0.16)])
def test_sdrop_gaussian_is_normal_around_one(gaussian, std):
    masks = sample_masks(kind="sdrop_gaussian", ratio=0.2, gaussian=gaussian)
    assert stats.kstest(masks.flatten(), stats.norm(1, std).cdf).pvalue > 0.01


@pytest.mark.parametrize("kind", ["pconv", "sdrop", "sdrop_random"])
def test_rescaled_mask_has_mean_one(kind):
    assert sample_masks(kind=kind, ratio=0.4).mean() < 0.85
    assert sample_masks(kind=kind, ratio=0.4, rescale=True).mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("per", "distinct_count"), [("sample", 9), ("batch", 3)])
def test_network_masks_are_independent_per_convolution(per, distinct_count):
    perturbation, widths = Perturbation(ratio=0.25, per=per), [8, 20, 8]
    rng = torch.Generator().manual_seed(0)
    masks = perturbation.sample_network_masks([2, 3, 4], widths, CPU, rng)
    masks_by_conv = masks.split(widths, 1)
    assert len(masks) == 9
    assert [set((mask != 1).sum(1).tolist()) for mask in masks_by_conv] == [{2}, {5}, {2}]
    assert [len(mask.unique(dim=0)) for mask in masks_by_conv] == [distinct_count] * 3
    assert not torch.equal(masks_by_conv[0], masks_by_conv[2])
