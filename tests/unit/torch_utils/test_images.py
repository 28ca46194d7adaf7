import torch

from pconv.torch_utils.images import to_pixels


def test_pixels_are_rounded_on_fixed_scale():
    values = torch.tensor([-1, -0.995, 0.1]).view(1, 3, 1, 1)
    assert to_pixels(values).flatten().tolist() == [0, 1, 140]
