"""PConv (arXiv 2101.10841): the layer, and a pipeline that reproduces the paper."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pconv.models.loading import load_generator
    from pconv.nn.layer import PConv2d, convert

__version__ = "0.6.2"
__all__ = ["PConv2d", "convert", "load_generator"]

# Each export is imported on first use: importing torch takes seconds, and most commands do not
# need it. Unlike `lazy from`, this also holds on Python 3.12, where the keyword is removed.
_EXPORT_MODULES = {
    "PConv2d": "pconv.nn.layer",
    "convert": "pconv.nn.layer",
    "load_generator": "pconv.models.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'pconv' has no attribute {name!r}")
    return getattr(import_module(_EXPORT_MODULES[name]), name)
