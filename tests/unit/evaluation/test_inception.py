"""The Inception network, and the location of its weights."""

import dataclasses
import hashlib
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from cleanfid.fid import get_folder_features
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

from pconv.config.run_spec import RunSpec
from pconv.config.schema import EvaluationConfig
from pconv.errors import UserError
from pconv.evaluation import extractors, inception, inception_weights
from pconv.evaluation.metrics import compute_logits
from pconv.evaluation.state_dicts import load_state_dict
from pconv.utils.hashing import hash_file
from tests.support.factories import make_image, make_run_config, write_images

CPU = torch.device("cpu")
DEFAULT_PATH = Path(EvaluationConfig().weights)


@pytest.fixture(scope="module")
def weights_path(tmp_path_factory):
    """A random state dict, with non-trivial batch norms, in torch's legacy file format."""
    torch.manual_seed(0)
    network = inception.build_inception()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight.uniform_(0.8, 1.2)
            module.running_var.uniform_(0.8, 1.2)
            module.bias.normal_(0, 0.02)
            module.running_mean.normal_(0, 0.02)
    state_dict = {k: v for k, v in network.state_dict().items() if "num_batches" not in k}
    path = tmp_path_factory.mktemp("inception") / inception_weights.INCEPTION_FILE
    torch.save(state_dict, path, _use_new_zipfile_serialization=False)
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def extractor(weights_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inception_weights, "INCEPTION_SHA256", hash_file(weights_path))
        config = EvaluationConfig(weights=str(weights_path), resize="tensorflow")
        return extractors.load_extractor(config, CPU)


@pytest.mark.parametrize("size", [32, 512])
def test_features_and_logits_equal_torch_fidelity(size, extractor, weights_path):
    pixels = np.stack([make_image(0, size, size), np.array(make_image(1, size, size)) // 3])
    baseline = FeatureExtractorInceptionV3("", ["2048", "logits_unbiased"], str(weights_path))
    expected_features, expected_logits = baseline(torch.tensor(pixels).permute(0, 3, 1, 2))
    features = next(extractor([pixels]))
    assert features.mean() > 0.02
    assert np.abs(features[0] - features[1]).mean() > 0.05 * features.mean()
    logits = compute_logits(features, extractor.classifier)
    for actual, expected in ((features, expected_features), (logits, expected_logits)):
        np.testing.assert_allclose(actual, expected, atol=2e-5 * float(expected.abs().max()))


@pytest.mark.filterwarnings("ignore")
def test_features_equal_clean_fid_folder_pipeline(extractor, tmp_path):
    directory = write_images(tmp_path / "images", 2)
    expected = get_folder_features(str(directory), extractor.network, 0, device=CPU, verbose=False)
    clean_extractor = dataclasses.replace(extractor, mode="clean")
    actual = next(clean_extractor([np.stack([make_image(0), make_image(1)])]))
    np.testing.assert_allclose(actual, expected, atol=1e-4 * expected.max())


@pytest.mark.parametrize("is_zip", [False, True])
def test_state_dict_round_trips_in_both_file_formats(is_zip, tmp_path):
    expected = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 2), torch.nn.BatchNorm2d(3)).state_dict()
    expected["view"] = expected["0.weight"].permute(3, 2, 0, 1)[1:]
    expected["parameter"] = torch.nn.Parameter(torch.rand(2, dtype=torch.float64))
    torch.save(expected, tmp_path / "a.pth", _use_new_zipfile_serialization=is_zip)
    torch.testing.assert_close(load_state_dict(tmp_path / "a.pth"), expected, rtol=0, atol=0)


def test_legacy_file_with_other_objects_is_rejected(tmp_path):
    path = tmp_path / "a.pth"
    torch.save({"path": tmp_path}, path, _use_new_zipfile_serialization=False)
    with pytest.raises(pickle.UnpicklingError, match="Path is not allowed"):
        load_state_dict(path)


def test_truncated_legacy_file_is_rejected(tmp_path):
    path = tmp_path / "a.pth"
    torch.save({"weight": torch.ones(4)}, path, _use_new_zipfile_serialization=False)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(pickle.UnpicklingError, match="truncated"):
        load_state_dict(path)


@pytest.fixture
def write_file(tmp_path, monkeypatch):
    """Write files in a temporary working directory, where b"new" and b"old" have the sha256 of
    the state dict and of the TorchScript export."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(inception_weights, "INCEPTION_SHA256", hashlib.sha256(b"new").hexdigest())
    monkeypatch.setattr(inception_weights, "TORCHSCRIPT_SHA256", hashlib.sha256(b"old").hexdigest())

    def write(path, content):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content)
        return Path(path)

    return write


@pytest.mark.parametrize(
    ("name", "exists"),
    [
        (inception_weights.TORCHSCRIPT_FILE, False),
        (inception_weights.TORCHSCRIPT_FILE, True),
        ("renamed.pt", True),
    ],
)
def test_torchscript_path_resolves_to_sibling_or_default_path(name, exists, write_file):
    old_path = Path("models", name)
    if exists:
        write_file(old_path, b"old")
    config = EvaluationConfig(weights=str(old_path))
    with pytest.raises(UserError, match=f"{DEFAULT_PATH} is missing.*pytorch-fid.*torch-fidelity"):
        inception_weights.fetch_inception_weights(config)
    write_file(DEFAULT_PATH, b"new")
    assert inception_weights.fetch_inception_weights(config) == DEFAULT_PATH
    sibling = write_file(old_path.with_name(inception_weights.INCEPTION_FILE), b"new")
    assert inception_weights.fetch_inception_weights(config) == sibling
    assert old_path.exists() == exists
    if exists:
        assert old_path.read_bytes() == b"old"


def test_state_dict_is_accepted_under_the_torchscript_name(write_file):
    path = write_file(inception_weights.TORCHSCRIPT_FILE, b"new")
    assert inception_weights.fetch_inception_weights(EvaluationConfig(weights=str(path))) == path


@pytest.mark.parametrize("content", [b"other", b"old"])
def test_file_with_another_sha256_is_neither_loaded_nor_replaced(content, write_file):
    write_file(DEFAULT_PATH, content)
    with pytest.raises(UserError, match="is not the 2015-12-05 Inception state dict"):
        extractors.load_extractor(EvaluationConfig(), CPU)
    assert DEFAULT_PATH.read_bytes() == content


def test_weights_path_does_not_affect_ids():
    old = RunSpec(
        run=make_run_config(),
        evaluate=EvaluationConfig(weights=f"data/raw/{inception_weights.TORCHSCRIPT_FILE}"),
    )
    assert old.score_id == RunSpec(run=make_run_config()).score_id
