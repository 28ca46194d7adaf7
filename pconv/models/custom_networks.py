"""Wrappers that validate user-defined networks, and give them the built-in networks' interface."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor, nn

from pconv.config.run_spec import RunConfig
from pconv.errors import UserError
from pconv.models import user_code
from pconv.models.weights import StateDict
from pconv.nn.generator import check_labels
from pconv.nn.layer import convert, is_perturbed, record_perturbed_layers
from pconv.nn.perturbation import Perturbation

BatchFunction = Callable[[Tensor, Tensor | None], Tensor]  # of inputs and labels


class _CustomNetwork(nn.Module):
    """Wraps the module that the function in the setting `key` returns.

    The module may depend on the batch size, as minibatch standard deviation does, so every pass
    outside a training step has `batch_size` rows.
    """

    input_shape: tuple[int, ...]  # without the batch dimension

    def __init__(
        self,
        run_config: RunConfig,
        key: str,
        arguments: tuple[int, ...],
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__()
        self.function_name, self.dtype = run_config.get_setting(key), dtype
        self.size, self.classes = arguments[:2]  # public API
        self.batch_size = run_config.train.batch
        seed = torch.initial_seed()
        build_module = user_code.load_user_function(run_config, key)
        torch.default_generator.manual_seed(seed)  # the user's file may have changed the seed
        with user_code.wrap_user_errors(self.function_name):
            self.module: nn.Module = build_module(*arguments)
        if not isinstance(self.module, nn.Module):
            type_name = type(self.module).__name__
            raise self.make_error(f"must return a torch.nn.Module, not {type_name}")
        if not any(parameter.requires_grad for parameter in self.module.parameters()):
            raise self.make_error("returned a module without trainable parameters")
        self.module.cpu()

    def make_error(self, problem: str) -> UserError:
        return UserError(f"{self.function_name} {problem}.")

    def call_module(self, x: Tensor, labels: Tensor | None) -> Tensor:
        """Return the module's output in the dtype of `x`. Its input is made contiguous, so that
        the user's code can call `view`."""
        autocast: AbstractContextManager[object] = nullcontext()
        if self.dtype:
            # In a captured step, autocast's cache would retain weights from before an update.
            autocast = torch.autocast(x.device.type, self.dtype, cache_enabled=False)
        with user_code.wrap_user_errors(self.function_name), autocast:
            x = x.contiguous()
            output = self.module(x, labels) if self.classes else self.module(x)
        if not isinstance(output, Tensor):
            raise self.make_error(f"must output a tensor, not a {type(output).__name__}")
        return output.to(x.dtype)

    def call_in_batches(self, call: BatchFunction, x: Tensor, labels: Tensor | None) -> Tensor:
        """Return one output row per row of `x`. The last batch is filled with the first rows."""
        outputs = []
        for start in range(0, len(x), self.batch_size):
            rows = torch.arange(start, start + self.batch_size, device=x.device) % len(x)
            outputs.append(call(x[rows], None if labels is None else labels[rows]))
        return torch.cat(outputs)[: len(x)]

    def copy_state(self) -> StateDict:
        return {name: tensor.clone() for name, tensor in self.state_dict().items()}

    @contextmanager
    def preserve_state(self) -> Iterator[None]:
        """Restore the parameters and buffers after the block."""
        saved_state = self.copy_state()
        try:
            yield
        finally:
            self.load_state_dict(saved_state)

    def run_probe(self) -> Tensor:
        """Run a forward pass on random inputs in training mode, which also initializes lazy
        layers."""
        device = next(self.parameters()).device
        x = torch.rand(self.batch_size, *self.input_shape, device=device) * 2 - 1
        labels = torch.arange(self.batch_size, device=device) % max(1, self.classes)
        return self.train().call_module(x, labels)


class CustomGenerator(_CustomNetwork):
    def __init__(self, run_config: RunConfig, class_count: int, dtype: torch.dtype | None) -> None:
        image_size, latent_size = run_config.data.size, run_config.network.latent
        arguments = image_size, class_count, latent_size
        super().__init__(run_config, "network.generator", arguments, dtype)
        self.latent = latent_size  # public API
        self.class_names: list[str] = []  # by label; `load_generator` sets them
        self.input_shape = (latent_size,)
        self._check_output()

    def randomize_parameters(self) -> None:
        for parameter in self.parameters():
            if parameter.requires_grad:
                parameter.data.normal_()

    @torch.no_grad()
    def _check_output(self) -> None:
        expected_shape = (self.batch_size, 3, self.size, self.size)
        images = self.run_probe()
        if images.shape != expected_shape:
            raise self.make_error(
                f"must map noise of shape {(self.batch_size, self.latent)} to images of shape "
                f"{expected_shape}, not {tuple(images.shape)}"
            )
        # An untrained network's output is small. Larger weights show whether it can be negative.
        with self.preserve_state():
            self.randomize_parameters()
            images = torch.cat([images, self.run_probe().nan_to_num()])
        if images.min() >= 0 and images.any():
            raise self.make_error(
                "must output images that span [−1, 1], but its values are never negative; "
                "remove a final nn.Sigmoid() or nn.ReLU()"
            )

    def forward(self, z: Tensor, labels: Tensor | None = None) -> Tensor:
        """In `eval()` mode, finite values are clamped to [−1, 1]. Training sees them unclamped,
        since a clamped pixel has no gradient."""
        check_labels(self.classes, labels)
        if self.training:
            return self.call_module(z, labels)
        images = self.call_in_batches(self.call_module, z, labels)
        return torch.where(images.isfinite(), images.clamp(-1, 1), images)


class CustomDiscriminator(_CustomNetwork):
    """Its perturbed convolutions sample a mask in each call, because the number of calls depends
    on the user's code. `masks` therefore has no columns."""

    def __init__(
        self,
        run_config: RunConfig,
        perturbation: Perturbation,
        class_count: int,
        dtype: torch.dtype | None,
    ) -> None:
        image_size = run_config.data.size
        super().__init__(run_config, "network.discriminator", (image_size, class_count), dtype)
        self.input_shape, self.perturbation = (3, image_size, image_size), perturbation
        self.perturbed_layers: list[str] = []
        self._check_module()
        if perturbation.kind != "none":
            self._add_perturbation()

    @torch.no_grad()
    def _check_module(self) -> None:
        scores = self.run_probe()
        if scores.numel() != self.batch_size:
            raise self.make_error(
                f"must output one score per image, but its output has shape {tuple(scores.shape)} "
                f"for {self.batch_size} images of {self.size} px"
            )
        layers = [module for module in self.module.modules() if not list(module.children())]
        if layers and isinstance(layers[-1], nn.Sigmoid) and 0 <= scores.min() <= scores.max() <= 1:
            raise self.make_error("ends in nn.Sigmoid; remove it, because the losses take logits")
        if is_perturbed(self.module):
            raise self.make_error("is already perturbed; use nn.Conv2d, and set `layer`")

    @torch.no_grad()
    def _add_perturbation(self) -> None:
        try:
            convert(self.module, **vars(self.perturbation))
        except ValueError as error:
            raise self.make_error(f"has nothing to perturb: {error}") from None
        # Every `layer.kind` must start from the same state.
        with self.preserve_state(), record_perturbed_layers(self.module) as names:
            self.run_probe()
        if not names:
            raise self.make_error("has nothing to perturb: it runs no eligible convolution")
        self.perturbed_layers = list(dict.fromkeys(names))

    def sample_masks(self, pass_sizes: Sequence[int], rng: torch.Generator) -> Tensor:
        return torch.empty(sum(pass_sizes), 0, device=next(self.parameters()).device)

    def _score_batch(self, images: Tensor, labels: Tensor | None) -> Tensor:
        return self.call_module(images, labels).reshape(len(images))

    def forward(
        self, images: Tensor, labels: Tensor | None = None, masks: Tensor | None = None
    ) -> Tensor:
        if self.training:
            return self._score_batch(images, labels)
        return self.call_in_batches(self._score_batch, images, labels)
