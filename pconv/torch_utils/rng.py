"""Random number generators that are seeded by a run's seed, a purpose and a step, so that
checkpoints need no random state. The `purpose` string is hashed: renaming one changes results."""

import torch

from pconv.utils.hashing import hash_json


def derive_seed(seed: int, purpose: str, step: int = 0) -> int:
    return (int(hash_json([seed, purpose]), 16) + step) % 2**32


def make_generator(seed: int, purpose: str, step: int, device: torch.device) -> torch.Generator:
    """Return a generator whose stream is independent of those of other purposes."""
    generator_device = "cpu" if device.type == "meta" else device
    return torch.Generator(generator_device).manual_seed(derive_seed(seed, purpose, step))


def seed_global_generator(seed: int, purpose: str, step: int, device: torch.device) -> None:
    """Seed the CPU and `device`. `torch.manual_seed` seeds every device type, which is slow."""
    derived_seed = derive_seed(seed, purpose, step)
    torch.default_generator.manual_seed(derived_seed)
    if device.type in ("cuda", "mps"):
        torch.get_device_module(device).manual_seed(derived_seed)
