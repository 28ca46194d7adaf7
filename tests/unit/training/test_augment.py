import numpy as np
import torch

from pconv.training.augment import apply_cutout, jitter_color, translate_images


def test_color_jitter_and_its_gradient_equal_formula(float64):
    def jitter_one_image(x, uniforms):
        x = x + uniforms[0] - 0.5
        x = (x - x.mean(0)) * uniforms[1] * 2 + x.mean(0)
        return (x - x.mean()) * (uniforms[2] + 0.5) + x.mean()

    images, uniforms = torch.randn(5, 3, 8, 8, requires_grad=True), torch.rand(5, 3)
    actual = jitter_color(images, uniforms)
    expected = torch.stack(list(map(jitter_one_image, images, uniforms)))
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual.sin().sum(), images),
        torch.autograd.grad(expected.sin().sum(), images),
    )


def test_translation_shifts_by_up_to_an_eighth_with_zero_padding():
    torch.manual_seed(0)
    image = torch.arange(1.0, 257).view(16, 16)
    padded = np.pad(image, 2)
    expected = {padded[y : y + 16, x : x + 16].tobytes() for y in range(5) for x in range(5)}
    shifted = translate_images(image.expand(500, 3, 16, 16), torch.rand(500, 2))
    assert {channel.numpy().tobytes() for channel in shifted.flatten(0, 1)} == expected


def test_cutout_zeroes_clipped_square_of_half_the_size():
    torch.manual_seed(0)
    is_zero = apply_cutout(torch.ones(2000, 3, 16, 16), torch.rand(2000, 2))[:, 0] == 0
    heights, widths = is_zero.any(2).sum(1), is_zero.any(1).sum(1)
    assert torch.equal(is_zero.sum((1, 2)), heights * widths)
    assert set(heights.tolist()) == {4, 5, 6, 7, 8}
    assert set(widths.tolist()) == {4, 5, 6, 7, 8}


def test_cutout_gradient_is_its_mask():
    images = torch.ones(2000, 3, 16, 16, requires_grad=True)
    output = apply_cutout(images, torch.rand(2000, 2))
    assert torch.equal(torch.autograd.grad(output.sum(), images)[0], output)
