"""Locating, downloading and verifying the Inception weights that define FID."""

from pathlib import Path

from pconv.config.schema import EvaluationConfig
from pconv.data.downloads import download_file
from pconv.errors import UserError
from pconv.utils.hashing import hash_file

INCEPTION_FILE = "pt_inception-2015-12-05-6726825d.pth"
INCEPTION_URLS = (
    f"https://github.com/mseitzer/pytorch-fid/releases/download/fid_weights/{INCEPTION_FILE}",
    "https://github.com/toshas/torch-fidelity/releases/download/v0.2.0/"
    "weights-inception-2015-12-05-6726825d.pth",
)
INCEPTION_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
# NVIDIA's TorchScript export of the same network, which older studies name. It is never loaded.
TORCHSCRIPT_FILE = "inception-2015-12-05.pt"
TORCHSCRIPT_SHA256 = "f58cb9b6ec323ed63459aa4fb441fe750cfe39fafad6da5cb504a16f19e958f4"


def _is_torchscript_path(path: Path) -> bool:
    if path.exists():
        return hash_file(path) == TORCHSCRIPT_SHA256
    return path.name == TORCHSCRIPT_FILE


def _resolve_weights_path(config: EvaluationConfig) -> Path:
    """Return `config.weights`. If that names the TorchScript export, return the state dict in
    the same directory if it exists, and otherwise the default path."""
    path = Path(config.weights).expanduser()
    if not _is_torchscript_path(path):
        return path
    sibling = path.with_name(INCEPTION_FILE)
    return sibling if sibling.exists() else Path(EvaluationConfig().weights)


def fetch_inception_weights(config: EvaluationConfig) -> Path:
    """Return the path of the state dict, after downloading it if needed and checking its sha256."""
    path = _resolve_weights_path(config)
    url, *mirror_urls = INCEPTION_URLS
    download_file(url, INCEPTION_SHA256, path, mirror_urls)
    actual_hash = hash_file(path)
    if actual_hash != INCEPTION_SHA256:
        raise UserError(
            f"{path} is not the 2015-12-05 Inception state dict: its sha256 is {actual_hash}, "
            f"not {INCEPTION_SHA256}. Replace it with {' or '.join(INCEPTION_URLS)}"
        )
    return path
