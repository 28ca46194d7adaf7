"""The public API: `PConv2d` and `convert`."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from pconv import PConv2d, convert
from pconv.nn.perturbation import Perturbation
from tests.support.processes import run_python

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)


def identity(module):
    return module


def make_network(wrap=identity):
    convs = nn.Conv2d(3, 16, 3), nn.Conv2d(16, 16, 3, stride=2), nn.Conv2d(16, 4, 1)
    return nn.Sequential(wrap(convs[0]), nn.Tanh(), wrap(convs[1]), nn.Tanh(), wrap(convs[2]))


def count_distinct_rows(output):
    return len(output.round(decimals=5).unique(dim=0))


def varies_by_image(network):
    output = network(torch.ones(4, 3, 9, 9))
    return not torch.allclose(output[0], output[1])


@pytest.mark.parametrize(("per", "distinct_count"), [("sample", 5), ("batch", 1)])
def test_layer_samples_mask_per_sample_or_per_batch(per, distinct_count):
    output = PConv2d(20, 4, 3, per=per)(torch.ones(5, 20, 3, 3))
    assert count_distinct_rows(output) == distinct_count


@pytest.fixture
def layer_and_conv():
    """A `PConv2d` and a `Conv2d` with the same weights, and a non-default value of each option."""
    options = {"stride": 2, "padding": 2, "dilation": 2, "groups": 2, "bias": False}
    options |= {"padding_mode": "reflect", "dtype": torch.float64, "device": "cpu"}
    layer, conv = PConv2d(8, 6, 3, ratio=0.5, **options), nn.Conv2d(8, 6, 3, **options)
    conv.load_state_dict(layer.state_dict())
    return layer, conv


def test_layer_equals_conv2d_of_masked_input(layer_and_conv):
    layer, conv = layer_and_conv
    x = torch.randn(3, 8, 9, 9, dtype=torch.float64)
    torch.manual_seed(1)
    masks = Perturbation(ratio=0.5).sample_masks(3, 8, CPU)
    torch.manual_seed(1)
    torch.testing.assert_close(layer(x), conv(x * masks[..., None, None]))


def test_layer_accepts_unbatched_input(layer_and_conv):
    layer, conv = layer_and_conv
    x = torch.randn(8, 9, 9, dtype=torch.float64)
    assert layer(x).shape == conv(x).shape


def test_layer_equals_conv2d_in_eval_mode(layer_and_conv):
    layer, conv = layer_and_conv
    x = torch.randn(3, 8, 9, 9, dtype=torch.float64)
    assert torch.equal(layer.eval()(x), conv(x))


@pytest.mark.parametrize(
    ("name", "value"), [("ratio", 1), ("ratio", -0.1), ("kind", "x"), ("per", "image")]
)
def test_invalid_option_is_named_in_error(name, value):
    with pytest.raises(ValueError, match=name):
        PConv2d(8, 8, 3, **{name: value})


def test_callable_kind_perturbs_input():
    layer, x = PConv2d(4, 4, 3, ratio=0.5, kind=lambda x, ratio: x * ratio), torch.randn(1, 4, 3, 3)
    torch.testing.assert_close(layer(x), F.conv2d(x / 2, layer.weight, layer.bias))


def test_callable_kind_must_preserve_shape():
    with pytest.raises(ValueError, match="shape"):
        PConv2d(4, 4, 3, kind=lambda x, ratio: x[0])(torch.randn(1, 4, 3, 3))


@pytest.fixture(params=[nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm, identity])
def network(request):
    return make_network(request.param).eval()


def test_convert_preserves_parameters_keys_and_eval_output(network):
    x = torch.randn(4, 3, 9, 9)
    parameter_ids, keys = list(map(id, network.parameters())), list(network.state_dict())
    expected_output = network(x)
    assert convert(network, ratio=0.5) is network
    assert list(map(id, network.parameters())) == parameter_ids
    assert list(network.state_dict()) == keys
    assert torch.equal(network(x), expected_output)


def test_convert_skips_image_and_pointwise_convolutions(network):
    convert(network, ratio=0.5)
    assert [hasattr(conv, "perturb") for conv in network[::2]] == [False, True, False]


def test_converted_network_samples_mask_per_image(network):
    x = torch.randn(1, 3, 9, 9).repeat(4, 1, 1, 1)
    assert count_distinct_rows(convert(network, ratio=0.5).train()(x)) == 4


@pytest.mark.parametrize("conv_type", [nn.Conv2d, PConv2d])
def test_second_convert_replaces_perturbation(conv_type):
    conv, x = conv_type(8, 1, 3, bias=False), torch.ones(1, 8, 3, 3)
    nn.init.ones_(conv.weight)
    convert(convert(conv, 0.25, "sdrop"), 0.5, "sdrop")
    assert {conv(x).item() for _ in range(20)} == {4 * 9}


def test_convert_rejects_network_without_eligible_convolution():
    with pytest.raises(ValueError, match="found no Conv2d"):
        convert(nn.Sequential(nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 1)))


def test_convert_rejects_ratio_that_selects_no_channel():
    with pytest.raises(ValueError, match=r"ratio=0\.01 selects no channel: the widest .* has 16"):
        convert(make_network(), ratio=0.01)


def test_convert_rejects_lazy_convolution_until_initialized():
    network = nn.Sequential(nn.Conv2d(3, 16, 3), nn.Conv2d(16, 16, 3), nn.LazyConv2d(4, 3))
    with pytest.raises(ValueError, match="2: a lazy convolution"):
        convert(network)
    network(torch.ones(1, 3, 9, 9))
    assert hasattr(convert(network)[2], "perturb")


class ConvWithGain(nn.Conv2d):
    def forward(self, x, gain=1.0):
        return super().forward(x) * gain


def test_convert_forwards_additional_arguments():
    conv, x = ConvWithGain(8, 2, 3).eval(), torch.ones(4, 8, 3, 3)
    expected = conv(x, 5.0)
    convert(conv, 0.5)
    assert torch.equal(conv(x, 5.0), expected)
    assert torch.equal(conv(x, gain=5.0), expected)
    assert torch.equal(conv(gain=5.0, x=x), expected)


def test_convert_perturbs_input_passed_by_keyword():
    conv = convert(ConvWithGain(8, 2, 3), 0.5)
    assert len(conv(gain=5.0, x=torch.ones(4, 8, 3, 3)).unique(dim=0)) == 4


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "trace",
    [
        lambda network, x: torch.jit._trace.trace(network, x, check_trace=False),
        lambda network, x: torch.fx.symbolic_trace(network),
        lambda network, x: torch.export.export(network, (x,)).module(),
    ],
    ids=["jit", "fx", "export"],
)
@pytest.mark.parametrize("is_converted", [False, True])
def test_traced_network_samples_new_masks_only_in_training_mode(trace, is_converted):
    network = convert(make_network(), 0.5) if is_converted else PConv2d(3, 4, 3, ratio=0.5)
    x = torch.ones(4, 3, 9, 9)
    traced = trace(network, x)
    assert varies_by_image(traced)
    assert not torch.equal(traced(x), traced(x))
    assert torch.equal(trace(network.eval(), x)(x), network(x))


@pytest.fixture(params=["layer", "converted", "converted with spectral norm"])
def perturbed_network(request):
    if request.param == "layer":
        return nn.Sequential(nn.Conv2d(3, 16, 3), nn.Tanh(), PConv2d(16, 4, 3, ratio=0.5))
    if request.param == "converted":
        return convert(make_network(), 0.5)
    return convert(make_network(nn.utils.parametrizations.spectral_norm), 0.5)


def test_perturbation_supports_autocast(perturbed_network):
    with torch.autocast("cpu", torch.bfloat16):
        assert perturbed_network(torch.ones(2, 3, 9, 9)).dtype == torch.bfloat16
        assert varies_by_image(perturbed_network)


def test_deep_copy_has_independent_training_mode(perturbed_network):
    eval_copy = copy.deepcopy(perturbed_network).eval()
    assert varies_by_image(perturbed_network)
    assert not varies_by_image(eval_copy)


def test_perturbation_compiles_without_graph_break(perturbed_network):
    compiled = torch.compile(perturbed_network, backend="aot_eager", fullgraph=True)
    assert varies_by_image(compiled)
    assert not varies_by_image(compiled.eval())


@pytest.mark.slow
def test_inductor_code_samples_new_masks():
    compiled = torch.compile(convert(make_network(), 0.5), fullgraph=True)
    x = torch.ones(4, 3, 9, 9)
    assert varies_by_image(compiled)
    assert not torch.equal(compiled(x), compiled(x))


@pytest.mark.parametrize("layer", [PConv2d(4, 2, 3, ratio=0.5), convert(nn.Conv2d(4, 2, 3), 0.5)])
def test_second_derivatives_are_correct(layer):
    def apply_with_fixed_mask(x):
        torch.manual_seed(0)
        return layer.double()(x).tanh()

    x = torch.randn(2, 4, 3, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(apply_with_fixed_mask, x)


def test_importing_layer_loads_no_pipeline_library():
    code = "import sys; from pconv import PConv2d, convert; print(*sys.modules)"
    assert not {"snakemake", "dvc", "pydantic", "pandas"} & set(run_python(code).split())
