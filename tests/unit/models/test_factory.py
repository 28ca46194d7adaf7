"""The paper's networks, as the factory builds them."""

import pytest
import torch

from pconv.config.paper_protocol import PAPER_PROTOCOLS
from pconv.models.factory import build_discriminator, build_generator
from pconv.nn.summary import summarize_network

PARAMETER_COUNTS = {  # of G and of D
    "cifar10": [4_276_739, 1_053_825],
    "celeba": [12_220_675, 10_141_441],
    "tiny_imagenet": [32_150_787, 29_017_857],
    "celebahq256": [9_817_475, 8_502_913],
    "celebahq512": [9_824_579, 8_502_977],
}


@pytest.fixture(scope="module", params=PARAMETER_COUNTS)
def dataset(request):
    return request.param


@pytest.fixture(scope="module")
def run_config(dataset):
    return PAPER_PROTOCOLS[dataset].build_run_spec().run


@pytest.fixture(scope="module")
def summaries(run_config):
    """The summaries of G and of D."""
    device, size = torch.device("meta"), run_config.data.size
    with device:
        return (
            summarize_network(build_generator(run_config, 0, device), (128,)),
            summarize_network(build_discriminator(run_config, 0, device), (3, size, size)),
        )


def test_total_parameter_counts_are_pinned(dataset, summaries):
    assert [summary[-1].parameters for summary in summaries] == PARAMETER_COUNTS[dataset]


def test_layer_parameter_counts_sum_to_total(summaries):
    for *layers, total in summaries:
        assert sum(layer.parameters for layer in layers) == total.parameters


def test_generator_outputs_dataset_image_size(run_config, summaries):
    assert summaries[0][-1].output == f"{run_config.data.size}×{run_config.data.size}×3"


def test_each_3x3_convolution_after_the_first_is_perturbed(run_config, summaries):
    assert summaries[1][-1].perturbed == 2 * len(run_config.network.blocks) - 1
