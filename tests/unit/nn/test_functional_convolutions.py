"""`convert` on networks that do not call their convolutions as modules."""

import copy
import inspect
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

from pconv import convert
from pconv.nn.layer import record_perturbed_layers
from tests.support import gan_networks
from tests.support.doc_examples import EXAMPLES
from tests.support.gan_networks import FunctionalConv, ScaledConv, apply_blur, make_blur_kernel

# The layers to perturb, and the number of other convolutions, of which some are blur filters.
EXPECTED_LAYERS = {
    "stylegan2": (["blocks.1.conv1", "blocks.1.conv2", "blocks.2.1"], 4),
    "r3gan": (["blocks.1.grouped.layer", "blocks.3.grouped.layer", "blocks.4.0"], 6),
    "sagan": (["blocks.1.0.layer", "blocks.2.0.layer", "blocks.4"], 2),
}
pytestmark = pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor that is not a leaf")


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)


@pytest.fixture
def compile_module():
    torch.compiler.reset()
    return lambda module: torch.compile(module, backend="aot_eager", fullgraph=True)


def make_discriminator(style, use_reentrant=None):
    network = getattr(gan_networks, f"make_{style}_discriminator")(8, 0)
    network.use_reentrant = use_reentrant
    if use_reentrant is not None:  # a recomputation would repeat the power iteration
        for module in network.modules():
            module.is_frozen = True
    return network


def zero_first_channel(x, ratio):
    """A perturbation that `ConvCounter` can recognize in a convolution's input."""
    return x * (torch.arange(x.shape[1]) > 0)[:, None, None]


class ConvCounter(TorchDispatchMode):
    """Counts the convolution kernels that run, independently of how pconv finds them."""

    def __init__(self):
        super().__init__()
        self.perturbed_count = self.unperturbed_count = 0

    def count_input(self, x):
        is_perturbed = not x[:, 0].any()
        self.perturbed_count += is_perturbed
        self.unperturbed_count += not is_perturbed

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.convolution.default:
            self.count_input(args[0])
        return func(*args, **(kwargs or {}))

    def run_graph(self, graph_module, example_inputs):
        """A compiler backend that counts in the compiled graph."""

        def call_graph(*inputs):
            with self:
                return graph_module(*inputs)

        return call_graph

    def get_counts(self):
        return self.perturbed_count, self.unperturbed_count


def count_convolutions(network, x):
    with ConvCounter() as counter:
        network(x)
    return counter.get_counts()


def get_expected_counts(style):
    names, other_count = EXPECTED_LAYERS[style]
    return len(names), other_count


def make_images():
    return torch.randn(4, 3, 8, 8)


def make_features():
    return torch.randn(4, 8, 5, 5)


def compute_gradients(network, images):
    torch.manual_seed(1)
    network.zero_grad()
    network(images).square().sum().backward()
    return [parameter.grad for parameter in network.parameters() if parameter.requires_grad]


@pytest.mark.parametrize("use_reentrant", [None, False, True])
@pytest.mark.parametrize("style", EXPECTED_LAYERS)
def test_each_eligible_convolution_is_perturbed_in_each_pass(style, use_reentrant):
    network = convert(make_discriminator(style, use_reentrant), kind=zero_first_channel)
    counts = [count_convolutions(network, make_images()) for _ in range(2)]
    assert counts == [get_expected_counts(style)] * 2


@pytest.mark.parametrize("use_reentrant", [None, False])
@pytest.mark.parametrize("style", EXPECTED_LAYERS)
def test_each_eligible_convolution_is_perturbed_in_compiled_first_pass(style, use_reentrant):
    network = convert(make_discriminator(style, use_reentrant), kind=zero_first_channel)
    if style == "sagan" and use_reentrant is not None:
        # torch cannot compile a checkpointed block that assigns an attribute, as its wrapper does.
        network.use_reentrant = None
        network.blocks[4] = gan_networks.BlockNetwork(nn.Identity(), network.blocks[4])
        network.blocks[4].use_reentrant = False
    counter = ConvCounter()
    torch.compiler.reset()
    torch.compile(network, backend=counter.run_graph, fullgraph=True)(make_images())
    assert counter.get_counts() == get_expected_counts(style)


@pytest.mark.parametrize("use_reentrant", [False, True])
@pytest.mark.parametrize("style", EXPECTED_LAYERS)
def test_checkpointing_does_not_change_gradients(style, use_reentrant):
    network, images = convert(make_discriminator(style, use_reentrant), 0.5), make_images()
    first_gradients = compute_gradients(network, images)
    second_gradients = compute_gradients(network, images)
    network.use_reentrant = None
    expected_gradients = compute_gradients(network, images)
    torch.testing.assert_close([first_gradients, second_gradients], [expected_gradients] * 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("style", "use_reentrant"), [("r3gan", False), ("stylegan2", False), ("sagan", None)]
)
def test_compiled_first_pass_has_the_gradients_of_an_eager_one(
    style, use_reentrant, compile_module
):
    networks = [make_discriminator(style, use_reentrant) for _ in range(2)]
    networks[1].load_state_dict(networks[0].state_dict())
    eager, compiled = (convert(network, 0.5) for network in networks)
    images = make_images()
    torch.testing.assert_close(
        compute_gradients(compile_module(compiled), images), compute_gradients(eager, images)
    )


@pytest.mark.parametrize("style", EXPECTED_LAYERS)
def test_perturbed_layers_are_named(style):
    network = convert(make_discriminator(style))
    with record_perturbed_layers(network) as names:
        network(make_images())
    assert names == EXPECTED_LAYERS[style][0]


@pytest.mark.parametrize("style", EXPECTED_LAYERS)
def test_eval_output_and_state_are_unchanged(style):
    network, images = make_discriminator(style).eval(), make_images()
    converted = convert(copy.deepcopy(network), 0.5)
    for _ in range(2):
        assert torch.equal(converted(images), network(images))
    torch.testing.assert_close(converted.state_dict(), network.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("style", EXPECTED_LAYERS)
def test_convolutions_are_found_in_frozen_network_in_eval_mode(style):
    network = convert(make_discriminator(style).requires_grad_(False), kind=zero_first_channel)
    with torch.no_grad():
        network.eval()(make_images())
    assert count_convolutions(network.train(), make_images()) == get_expected_counts(style)


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copy_is_perturbed_independently(clone, has_run):
    network = convert(make_discriminator("stylegan2"), kind=zero_first_channel)
    if has_run:
        network(make_images())
    network_copy = clone(network)
    network.eval()
    assert count_convolutions(network_copy, make_images()) == get_expected_counts("stylegan2")


def test_data_parallel_replica_uses_its_own_weight():
    conv = convert(nn.Conv2d(8, 2, 3, bias=False))
    replica = conv._replicate_for_data_parallel()
    replica.weight, replica.bias = torch.zeros_like(conv.weight), None
    assert not replica(make_features()).any()


def test_functional_and_module_calls_use_the_same_random_stream():
    functional, x = FunctionalConv(8, 8, 3), make_features()
    conv = nn.Conv2d(8, 8, 3, padding=1, bias=False)
    conv.load_state_dict(functional.layer.state_dict())
    outputs = []
    for network in (convert(conv, 0.5), convert(functional, 0.5), functional):
        torch.manual_seed(1)
        outputs.append(network(x))
    torch.testing.assert_close(outputs[1:], [outputs[0]] * 2, rtol=0, atol=0)


@pytest.mark.parametrize(
    "make_network",
    [lambda: nn.Sequential(nn.Conv2d(8, 8, 3)), lambda: nn.Sequential(ScaledConv(8, 8, 3))],
    ids=["module", "functional"],
)
def test_converted_copy_does_not_reuse_the_baseline_graph(make_network, compile_module):
    baseline, x = make_network(), make_features()
    converted = convert(copy.deepcopy(baseline), 0.5)
    baseline_output = compile_module(baseline)(x)
    assert not torch.allclose(compile_module(converted)(x), baseline_output)
    assert torch.equal(compile_module(baseline)(x), baseline_output)


class CallingModule(nn.Module):
    """Its `forward` is `function(self, x)`."""

    def __init__(self, function, **attributes):
        super().__init__()
        self.function = function
        self.weight = nn.Parameter(torch.randn(8, 8, 3, 3))
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.function(self, x)


def convolve(module, x):
    return F.conv2d(x, module.weight, padding=1)


def make_frozen_blur_conv():
    conv = nn.Conv2d(8, 8, 3, padding=1, groups=8, bias=False).requires_grad_(False)
    conv.weight.copy_(make_blur_kernel())
    return conv


@pytest.mark.parametrize(
    ("function", "expected_counts"),
    [
        (lambda m, x: F.conv2d(input=x, weight=m.weight, padding="same"), (1, 0)),
        (lambda m, x: torch.convolution(x, m.weight, None, [1], [0], [1], False, [0], 1), (1, 0)),
        (lambda m, x: F.conv2d(x, F.pad(m.weight, [1] * 4)[..., 1:, 1:]), (1, 0)),
        (lambda m, x: F.conv2d(x, m.weight[:, :1], groups=8), (1, 0)),
        (lambda m, x: apply_blur(convolve(m, x), make_blur_kernel()), (1, 1)),
        (lambda m, x: apply_blur(convolve(m, x), m.frozen_kernel), (1, 1)),
        (lambda m, x: F.conv2d(convolve(m, x), torch.ones_like(m.weight)[..., 1:]), (1, 1)),
        (lambda m, x: m.frozen_blur(convolve(m, x)), (1, 1)),
    ],
    ids=["keywords", "convolution", "padded", "depthwise", "constant", "frozen", "dense", "module"],
)
def test_learned_convolutions_are_distinguished_from_fixed_filters(function, expected_counts):
    frozen_kernel = nn.Parameter(make_blur_kernel(), requires_grad=False)
    module = CallingModule(
        function, frozen_kernel=frozen_kernel, frozen_blur=make_frozen_blur_conv()
    )
    convert(module, kind=zero_first_channel)
    assert [count_convolutions(module, make_features()) for _ in range(2)] == [expected_counts] * 2


@pytest.mark.parametrize("make_child", [nn.Conv2d, ScaledConv])
def test_nested_convolution_of_the_same_shape_is_perturbed_once(make_child):
    module = CallingModule(lambda m, x: convolve(m, m.child(x)), child=make_child(8, 8, 3))
    x = make_features()
    expected = module(x) / 4
    if make_child is nn.Conv2d:
        expected = convolve(module, module.child(x / 2) / 2)
    convert(module, kind=lambda x, ratio: x / 2)
    torch.testing.assert_close([module(x), module(x)], [expected] * 2)


def test_convolution_in_a_later_branch_is_perturbed():
    def convolve_large_input(module, x):
        return convolve(module, x) if x.shape[-1] > 5 else x

    module = convert(CallingModule(convolve_large_input), kind=zero_first_channel)
    module(make_features())
    assert count_convolutions(module, torch.randn(4, 8, 6, 6)) == (1, 0)


def test_network_without_eligible_functional_convolution_is_rejected_in_first_pass():
    network = convert(ScaledConv(8, 8, 1))
    with pytest.raises(ValueError, match=r"found no Conv2d or learned F\.conv2d"):
        network(make_features())


class ConvFunction(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight):
        return F.conv2d(x, weight)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda m, x: checkpoint(convolve, m, x, use_reentrant=False), "checkpointed function"),
        (lambda m, x: ConvFunction.apply(x, m.weight), "torch.autograd.Function"),
        (lambda m, x: torch.ops.aten.conv2d(x, m.weight), "torch.ops"),
        (lambda m, x: F.conv2d(convolve(m, x), torch.ones(8, 8, 3, 3)), "also runs a fixed"),
    ],
)
def test_unreachable_convolution_is_named_in_error(function, cause):
    network = convert(nn.Sequential(nn.Identity(), CallingModule(function)))
    with pytest.raises(ValueError, match=f"cannot perturb the convolution 1: .*{cause}"):
        network(make_features())


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize("is_root", [False, True])
@pytest.mark.parametrize("layer_type", [ScaledConv, FunctionalConv])
def test_fx_rejects_functional_convolution_by_name(layer_type, is_root, has_run):
    layer = layer_type(8, 8, 3)
    network = convert(layer if is_root else nn.Sequential(layer))
    if has_run:
        network(make_features())
    name = "of the outermost module" if is_root else "0"
    with pytest.raises(ValueError, match=f"cannot perturb the convolution {name}: torch.fx"):
        torch.fx.symbolic_trace(network)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "trace",
    [
        lambda network, x: torch.jit._trace.trace(network, x, check_trace=False),
        lambda network, x: torch.export.export(network, (x,)).module(),
    ],
    ids=["jit", "export"],
)
def test_traced_functional_convolution_samples_new_masks(trace):
    x = make_features()
    traced = trace(convert(nn.Sequential(ScaledConv(8, 8, 3)), 0.5), x)
    assert not torch.equal(traced(x), traced(x))


def test_fx_traces_module_calls_in_a_custom_module():
    network = convert(gan_networks.BlockNetwork(nn.Conv2d(8, 8, 3)), 0.5)
    traced, x = torch.fx.symbolic_trace(network), make_features()
    assert not torch.equal(traced(x), traced(x))


def halve(x, ratio):
    return x / 2


@pytest.mark.slow
def test_graph_break_does_not_skip_the_perturbation():
    def convolve_twice(module, x):
        x = convolve(module, x)
        torch._dynamo.graph_break()
        return convolve(module, x)

    module, x = CallingModule(convolve_twice), make_features()
    expected = module(x) / 4
    torch.compiler.reset()
    torch.testing.assert_close(
        torch.compile(convert(module, kind=halve), backend="eager")(x), expected
    )


def test_converted_instances_share_a_compiled_graph(compile_module):
    networks = [convert(gan_networks.BlockNetwork(nn.Conv2d(8, 8, 3)), 0.5) for _ in range(2)]
    first, second = map(compile_module, networks)
    x = make_features()
    first(x)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert not torch.equal(second(x), second(x))


@pytest.mark.slow
def test_compiled_first_pass_accepts_symbolic_arguments():
    class FadingConv(ScaledConv):
        def forward(self, x, gain, repeat_count):
            return super().forward(x).repeat(repeat_count, 1, 1, 1) * gain

    module, x = FadingConv(8, 8, 3), make_features()
    expected = module(x, 0.3, 2) / 2
    compiled = torch.compile(
        convert(module, kind=halve), backend="eager", fullgraph=True, dynamic=True
    )
    torch.testing.assert_close(compiled(x, 0.3, 2), expected)


def test_lazy_layer_is_initialized_in_first_pass():
    network = convert(nn.Sequential(ScaledConv(8, 8, 3), nn.Flatten(), nn.LazyLinear(1)))
    assert network(make_features()).shape == (4, 1)


def test_forward_keeps_its_signature():
    network = ScaledConv(8, 8, 3)
    signature = inspect.signature(network.forward)
    assert inspect.signature(convert(network).forward) == signature


def test_documented_example_perturbs_only_the_learned_convolution():
    namespace = {"torch": torch, "nn": nn, "convert": convert}
    for block in EXAMPLES["layer", "Functional convolutions"]:
        exec(block.code, namespace)
    layer = convert(namespace["layer"], kind=zero_first_channel)
    assert count_convolutions(layer, namespace["x"]) == (1, 1)
