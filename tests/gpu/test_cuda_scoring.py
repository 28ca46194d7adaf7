"""Scoring on a GPU, compared with the CPU."""

import numpy as np
import pytest
import torch

from pconv.config.paper_protocol import PAPER_PROTOCOLS
from pconv.evaluation import extractors, metrics, sampling
from pconv.evaluation.backends import select_backend
from pconv.evaluation.reference_statistics import ReferenceStatistics
from pconv.models.factory import build_generator
from tests.support.factories import make_run_config
lazy from pconv.evaluation.inception import build_inception, load_inception

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
CPU, CUDA = torch.device("cpu"), torch.device("cuda")


def test_metrics_equal_numpy():
    rng = np.random.RandomState(0)
    real, fake = rng.randn(2, 3_000, 64).astype(np.float32)
    reference = ReferenceStatistics(
        metrics.summarize_features([real], 3_000), rng.randn(10, 65) / 4
    )
    actual = reference.compute_scores([fake + 0.1], 3_000, select_backend(CUDA))
    assert actual == pytest.approx(reference.compute_scores([fake + 0.1], 3_000), rel=1e-8)


def test_inception_features_equal_cpu():
    torch.manual_seed(0)
    state_dict = build_inception().state_dict()
    pixels = np.random.RandomState(0).randint(256, size=(2, 32, 32, 3), dtype=np.uint8)
    expected, actual = (
        next(load_inception(state_dict, "tensorflow", device)([pixels])) for device in (CPU, CUDA)
    )
    np.testing.assert_allclose(actual, expected, atol=5e-5 * expected.max())


def test_each_image_gets_the_same_noise_and_label_as_on_cpu():
    def sample_pixels(device):
        generator = build_generator(make_run_config(), 3, device).eval()
        return torch.cat(list(sampling.generate_samples(generator, 600, 0))).cpu().int()

    assert (sample_pixels(CUDA) - sample_pixels(CPU)).abs().max() <= 1


def test_batches_do_not_synchronize_the_device():
    generator = build_generator(make_run_config(), 0, CUDA).eval()
    extractor = extractors.Extractor(lambda images: images.mean((2, 3)), 32, "tensorflow", CUDA)
    batches = extractor._resize_into_batches(sampling.generate_samples(generator, 1_024, 0))
    next(batches)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert [len(next(batches)) for _ in range(3)] == [256] * 3
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_non_finite_images_raise():
    generator = build_generator(make_run_config(), 0, CUDA).eval()
    generator.register_forward_hook(lambda _, inputs, images: images * torch.nan)
    with pytest.raises(sampling.NonFiniteSamplesError):
        list(sampling.generate_samples(generator, 300, 0))


def test_scoring_at_512_px_allocates_less_than_12_gb():
    generator = build_generator(PAPER_PROTOCOLS["celebahq512"].build_run_spec().run, 0, CUDA).eval()
    extractor = load_inception(build_inception().state_dict(), "tensorflow", CUDA)
    torch.cuda.reset_peak_memory_stats()
    initial_bytes = torch.cuda.memory_allocated()
    assert sum(map(len, extractor(sampling.generate_samples(generator, 256, 0)))) == 256
    assert torch.cuda.max_memory_allocated() - initial_bytes < 12e9
