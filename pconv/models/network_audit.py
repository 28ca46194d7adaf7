"""Executing a run's custom networks, to determine if version 0.4 trained them differently.

See `pconv.records.audits`.
"""

from collections import Counter

import torch

from pconv.config.run_spec import RunConfig
from pconv.models.custom_networks import CustomDiscriminator, CustomGenerator
from pconv.models.factory import build_discriminator, build_generator
from pconv.models.singular_vectors import find_singular_vectors
from pconv.nn.layer import record_perturbed_layers
from pconv.records.audits import averages_custom_generator, perturbs_custom_discriminator

MAX_LISTED_NAMES = 3


def _format_names(names: list[str]) -> str:
    suffix = ", …" if len(names) > MAX_LISTED_NAMES else ""
    return ", ".join(names[:MAX_LISTED_NAMES]) + suffix


def _audit_discriminator(discriminator: CustomDiscriminator) -> str | None:
    """Version 0.4 perturbed exactly the calls of `Conv2d` modules, even of fixed filters."""
    perturbation, module_calls = discriminator.perturbation, Counter[str]()
    for name, conv in discriminator.module.named_modules():
        if (
            isinstance(conv, torch.nn.Conv2d)
            and perturbation.applies_to(conv.in_channels, conv.kernel_size)
            and not perturbation.selects_no_channel(conv.in_channels)
        ):
            conv.register_forward_pre_hook(lambda *_, name=name: module_calls.update([name]))
    with record_perturbed_layers(discriminator.module) as names:
        discriminator.run_probe()

    function_name = discriminator.function_name
    if missed_calls := Counter(names) - module_calls:
        return (
            f"an earlier version of pconv did not perturb {missed_calls.total()} of the "
            f"{len(names)} eligible convolutions of {function_name} "
            f"({_format_names(list(missed_calls))})"
        )
    if filter_calls := module_calls - Counter(names):
        return (
            f"an earlier version of pconv perturbed the fixed filters of {function_name} "
            f"({_format_names(list(filter_calls))})"
        )
    return None


def _audit_generator(generator: CustomGenerator) -> str | None:
    if not find_singular_vectors(generator):
        return None
    return (
        "with `train.ema`, an earlier version of pconv averaged the singular vectors of spectral "
        f"norm in {generator.function_name}, so the scored layers were not normalized"
    )


def audit_networks(run_config: RunConfig, class_count: int) -> str | None:
    """Return why version 0.4's runs of these networks are outdated, or None if they are valid."""
    cpu, reasons = torch.device("cpu"), []
    if perturbs_custom_discriminator(run_config):
        discriminator = build_discriminator(run_config, class_count, cpu)
        assert isinstance(discriminator, CustomDiscriminator)
        reasons.append(_audit_discriminator(discriminator))
    if averages_custom_generator(run_config):
        generator = build_generator(run_config, class_count, cpu)
        assert isinstance(generator, CustomGenerator)
        reasons.append(_audit_generator(generator))
    return "; ".join(filter(None, reasons)) or None
