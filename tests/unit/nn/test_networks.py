"""The optimized networks, compared with the reference implementation."""

import copy

import pytest
import torch

from pconv.nn import precision, resampling
from pconv.nn.discriminator import Discriminator, Head
from pconv.nn.generator import Generator
from pconv.nn.perturbation import Perturbation
from pconv.nn.spectral_norm import normalize_weights
from tests.support import reference_networks

BLOCKS = [(8, True), (12, True), (12, False), (6, False)]


@pytest.fixture(params=["cpu", "gpu"])
def convolution_path(request, monkeypatch):
    for module in (precision, resampling):
        monkeypatch.setattr(module, "uses_gpu_path", lambda x: request.param == "gpu")


def assert_equals_reference(network, reference_forward, x, labels):
    """Compare the output, the gradients of the input and of each weight, and the buffers."""

    def compute_results(forward, network):
        torch.manual_seed(1)
        output = forward(network, x, labels)
        gradients = torch.autograd.grad(output.sin().sum(), [x, *network.parameters()])
        buffers = [buffer for buffer in network.buffers() if buffer.is_floating_point()]
        return [output, *gradients, *buffers]

    for parameter in network.double().parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)  # biases start at 0, and scales at 1
    expected = compute_results(reference_forward, copy.deepcopy(network))
    actual = compute_results(type(network).forward, network)
    torch.testing.assert_close(actual, expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize(("image_size", "class_count"), [(16, 0), (16, 3), (28, 0)])
def test_generator_equals_reference(image_size, class_count, convolution_path):
    z = torch.randn(5, 7, dtype=torch.float64, requires_grad=True)
    generator = Generator(image_size, [8, 6, 4], latent_size=7, class_count=class_count)
    labels = torch.tensor([0, 1, 2, 2, 0])
    assert_equals_reference(generator, reference_networks.generate, z, labels)


@pytest.mark.parametrize("class_count", [0, 3])
@pytest.mark.parametrize(
    "layer",
    [
        {"kind": "none"},
        {"kind": "pconv"},
        {"kind": "pconv", "shortcuts": True, "image": True},
        {"kind": "sdrop_random"},
        {"kind": "sdrop_gaussian", "per": "batch"},
    ],
)
def test_discriminator_equals_reference(layer, class_count, convolution_path):
    x = torch.randn(3, 3, 12, 12, dtype=torch.float64, requires_grad=True)
    discriminator = Discriminator(BLOCKS, Perturbation(ratio=0.3, **layer), class_count)
    labels = torch.tensor([2, 0, 1])
    assert_equals_reference(discriminator, reference_networks.discriminate, x, labels)


def test_spectral_norm_converges_to_largest_singular_value():
    torch.manual_seed(0)
    layers = [Head(6, 45), Head(6, 45), Head(4, 7)]
    for _ in range(1000):
        weights = normalize_weights(layers, update=True)
    for layer in layers:
        expected = layer.weight / torch.linalg.svdvals(layer.weight)[0]
        torch.testing.assert_close(weights[layer], expected)


def test_spectral_norm_preserves_singular_vector_without_update():
    layers = [Head(6, 45), Head(6, 45), Head(4, 7)]
    initial_vector = layers[0].normalise.u.clone()
    normalize_weights(layers, update=False)
    assert torch.equal(layers[0].normalise.u, initial_vector)


def test_head_bias_can_be_disabled():
    parameters = dict(Discriminator(BLOCKS, Perturbation(), head_bias=False).named_parameters())
    assert "bias" not in parameters
    assert "linear.weight" in parameters


def test_initial_weights_are_glorot_uniform():
    block = Discriminator([(64, True), (128, True)], Perturbation()).blocks[1]
    for conv, gain, kernel_area in ((block.conv2, 2**0.5, 9), (block.shortcut, 1, 1)):
        bound = gain * (6 / (kernel_area * (64 + 128))) ** 0.5
        assert 0.99 * bound < conv.weight.abs().max() <= bound
        assert not conv.bias.any()


@pytest.mark.parametrize("function", [torch.conv2d, torch.conv_transpose2d])
def test_emulated_bf16_rounds_exact_output_and_gradients(function, monkeypatch):
    def compute_results(dtype):
        torch.manual_seed(0)
        # The values are integers, so that sums in float32 are exact.
        x = torch.randint(99, (4, 4, 6, 6)).to(dtype).requires_grad_()
        weight = torch.randint(99, (4, 4, 3, 3)).to(dtype).requires_grad_()
        output = precision.convolve(function, x, weight, None, stride=2)
        return [output, *torch.autograd.grad(output.sum(), (x, weight))]

    monkeypatch.setattr(precision, "has_bf16", lambda device: False)
    expected = [tensor.bfloat16() for tensor in compute_results(torch.float64)]
    torch.testing.assert_close(compute_results(torch.bfloat16), expected, rtol=0, atol=0)
