"""Building a run's untrained networks. The initial weights are the same on every device."""

import torch

from pconv.config.run_spec import RunConfig
from pconv.models import user_code
from pconv.models.custom_networks import CustomDiscriminator, CustomGenerator
from pconv.nn.discriminator import Discriminator
from pconv.nn.generator import Generator
from pconv.nn.perturbation import Perturbation
from pconv.torch_utils.rng import derive_seed

AnyGenerator = Generator | CustomGenerator
AnyDiscriminator = Discriminator | CustomDiscriminator


def build_generator(
    run_config: RunConfig, class_count: int, device: torch.device, dtype: torch.dtype | None = None
) -> AnyGenerator:
    config = run_config.network
    torch.default_generator.manual_seed(derive_seed(run_config.seed, "generator"))
    if isinstance(config.generator, str):
        return CustomGenerator(run_config, class_count, dtype).to(device)
    network = Generator(run_config.data.size, config.generator, config.latent, class_count, dtype)
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _build_perturbation(run_config: RunConfig) -> Perturbation:
    options = run_config.layer.model_dump(exclude={"code"})
    if run_config.layer.is_user_function:
        function = user_code.load_user_function(run_config, "layer.kind")
        options["kind"] = user_code.wrap_user_errors(run_config.layer.kind)(function)
    return Perturbation(**options)


def build_discriminator(
    run_config: RunConfig, class_count: int, device: torch.device, dtype: torch.dtype | None = None
) -> AnyDiscriminator:
    config = run_config.network
    perturbation = _build_perturbation(run_config)  # before seeding, since it can run user code
    torch.default_generator.manual_seed(derive_seed(run_config.seed, "discriminator"))
    if isinstance(config.discriminator, str):
        return CustomDiscriminator(run_config, perturbation, class_count, dtype).to(device)
    network = Discriminator(config.blocks, perturbation, class_count, dtype, config.head_bias)
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
