import numpy as np
import pytest
import torch

from pconv.config.schema import EvaluationConfig
from pconv.evaluation import features, sampling
from pconv.evaluation.extractors import load_extractor
from pconv.models.factory import build_generator
from tests.support.factories import make_run_config

CPU = torch.device("cpu")


def test_samples_and_features_do_not_depend_on_batch_size(monkeypatch):
    generator = build_generator(make_run_config(), 3, CPU).eval()
    extractor = load_extractor(EvaluationConfig(extractor="random"), CPU)

    def compute_features(batch_size):
        for module in (sampling, features):
            monkeypatch.setattr(module, "get_extractor_batch_size", lambda *_: batch_size)
        return np.concatenate(list(extractor(sampling.generate_samples(generator, 300, 0))))

    expected = compute_features(256)
    assert len(np.unique(expected, axis=0)) == 300
    np.testing.assert_allclose(compute_features(24), expected, atol=1e-3)


def test_conditional_samples_are_balanced_by_class():
    generator, labels = build_generator(make_run_config(), 3, CPU).eval(), []
    generator.register_forward_pre_hook(lambda _, inputs: labels.extend(inputs[1].tolist()))
    list(sampling.generate_samples(generator, 600, 0))
    assert np.bincount(labels).tolist() == [200] * 3


def test_non_finite_images_raise():
    generator = build_generator(make_run_config(), 0, CPU).eval()
    generator.register_forward_hook(lambda _, inputs, images: images * torch.nan)
    with pytest.raises(sampling.NonFiniteSamplesError):
        next(sampling.generate_samples(generator, 300, 0))


@pytest.mark.parametrize(
    ("image_size", "expected"), [(32, 256), (64, 256), (128, 64), (256, 16), (512, 8)]
)
def test_cuda_batch_size_decreases_with_image_size(image_size, expected):
    assert sampling.get_sampling_batch_size(image_size, torch.device("cuda")) == expected
