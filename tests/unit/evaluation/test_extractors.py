"""Resizing, and the timm extractors."""

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from cleanfid.resize import build_resizer
from torch_fidelity.interpolate_compat_tensorflow import interpolate_bilinear_2d_like_tensorflow1x

from pconv.config.schema import EvaluationConfig
from pconv.errors import UserError
from pconv.evaluation.extractors import load_timm
from pconv.evaluation.features import Extractor, get_extractor_batch_size, resize_pixels
from tests.support.factories import make_image

CPU = torch.device("cpu")


@pytest.mark.parametrize(("width", "height"), [(32, 32), (512, 512), (100, 400)])
def test_clean_resize_equals_clean_fid(width, height):
    pixels = np.array(make_image(0, width, height))
    actual = resize_pixels(torch.tensor(pixels)[None], 299, "clean")[0].permute(1, 2, 0)
    np.testing.assert_allclose(actual, build_resizer("clean")(pixels), atol=0.02)


@pytest.mark.parametrize(("width", "height"), [(32, 32), (512, 512), (100, 400), (299, 299)])
def test_tensorflow_resize_equals_torch_fidelity(width, height):
    pixels = torch.tensor(np.stack([make_image(seed, width, height) for seed in range(2)]))
    images = pixels.permute(0, 3, 1, 2).float()
    expected = interpolate_bilinear_2d_like_tensorflow1x(images, (299, 299), align_corners=False)
    actual = resize_pixels(pixels, 299, "tensorflow")
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4)


def test_dinov2_position_embedding_is_resized_as_in_original_code(monkeypatch):
    name, create_model, models = "vit_small_patch14_dinov2.lvd142m", timm.create_model, []

    def create_shallow_model(name, pretrained):
        torch.manual_seed(0)
        models.append(create_model(name, depth=1))
        return models[-1]

    monkeypatch.setattr(timm, "create_model", create_shallow_model)
    grid = create_shallow_model(name, False).pos_embed[0, 1:].T.view(1, 384, 37, 37)
    extractor = load_timm(name, 224, "clean", CPU)
    assert next(extractor([np.array(make_image(0))[None]])).shape == (1, 384)
    expected = F.interpolate(grid, scale_factor=16.1 / 37, mode="bicubic")
    torch.testing.assert_close(models[1].pos_embed[0, 1:], expected.flatten(2)[0].T)


@pytest.mark.parametrize(("name", "size"), [("resnet18", 64), ("inception_v3", 80)])
def test_timm_features_and_classifier_reproduce_model_output(name, size, monkeypatch):
    create_model = timm.create_model

    def create_seeded_model(name, pretrained):
        torch.manual_seed(0)
        model = create_model(name)
        for _ in range(3):  # so that the batch norm statistics are not the defaults
            model(torch.randn(4, 3, size, size))
        return model.eval()

    monkeypatch.setattr(timm, "create_model", create_seeded_model)
    extractor, model = load_timm(name, size, "clean", CPU), create_seeded_model(name, False)
    pixels = np.stack([make_image(seed, size, size) for seed in range(3)])
    mean, std = np.array(model.pretrained_cfg["mean"]), np.array(model.pretrained_cfg["std"])
    expected = model(torch.tensor((pixels / 255 - mean) / std).permute(0, 3, 1, 2).float()).detach()
    weight, bias = extractor.classifier[:, :-1], extractor.classifier[:, -1]
    actual = next(extractor([pixels])) @ weight.T + bias
    np.testing.assert_allclose(actual, expected, atol=1e-4 * expected.abs().max())


def test_unsupported_image_size_is_rejected():
    with pytest.raises(UserError, match="timm:inception_v3 does not support images of 16 px"):
        load_timm("inception_v3", 16, "clean", CPU, pretrained=False)


def test_extractor_temporarily_disables_tf32_and_autotuning(monkeypatch):
    def get_settings():
        return torch.backends.cudnn.conv.fp32_precision, torch.backends.cudnn.benchmark

    def compute_features(images):
        observed_settings.append(get_settings())
        return images.mean((2, 3))

    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    observed_settings, initial_settings = [], get_settings()
    list(Extractor(compute_features, 8, "clean", CPU)([np.zeros((1, 8, 8, 3), np.uint8)]))
    assert observed_settings == [("ieee", False)]
    assert get_settings() == initial_settings


def test_cuda_batch_size_is_power_of_two():
    assert get_extractor_batch_size(299, torch.device("cuda")) == 128


@pytest.mark.parametrize(
    ("extractor", "size", "expected"),
    [
        ("inception", None, "FID"),
        ("timm:inception_v3.tv_in1k", None, "FD-inception_v3"),
        ("timm:vit_large_patch14_dinov2.lvd142m", 224, "FD-DINOv2"),
    ],
)
def test_metric_name_identifies_extractor(extractor, size, expected):
    assert EvaluationConfig(extractor=extractor, size=size).get_metric_name() == expected
