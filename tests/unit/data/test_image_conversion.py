"""An image is decoded as a viewer displays it on white, or is rejected."""

import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from pconv.data import image_conversion
from tests.support.dataset_writers import encode_image
from tests.support.factories import make_image

GRAY = np.linspace(0, 255, 64).round().astype(np.uint8).reshape(8, 8)
GRAY_16_BIT = GRAY.astype(np.uint16) * 257


def decode_image(data):
    return np.asarray(image_conversion.convert_to_rgb(image_conversion.open_image(data)))


def encode_tiff(array, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, array, **options)
    return buffer.getvalue()


def make_12_bit_tiff():
    """Pack each pair of values into three bytes, write them as 8 bits, and patch the header."""
    first, second = (GRAY / 255 * 4095).round().astype(int).reshape(-1, 2).T
    packed = np.stack([first >> 4, first << 4 | second >> 8, second], 1).astype(np.uint8)
    buffer = io.BytesIO(encode_tiff(packed.reshape(8, 12)))
    with tifffile.TiffFile(buffer) as file:
        file.pages[0].tags["ImageWidth"].overwrite(8)
        file.pages[0].tags["BitsPerSample"].overwrite(12)
    return buffer.getvalue()


def make_12_bit_color_jpeg2000():
    data = bytearray(encode_image(make_image(0), "JPEG2000", no_jp2=True))
    data[42:51:3] = [11] * 3  # Each channel's bit depth − 1.
    return bytes(data)


SUPPORTED_IMAGES = {
    "gray": encode_image(Image.fromarray(GRAY)),
    "palette": encode_image(Image.fromarray(GRAY).convert("P")),
    "gray and alpha": encode_image(Image.fromarray(GRAY).convert("LA")),
    "CMYK": encode_image(Image.fromarray(GRAY).convert("CMYK"), "TIFF"),
    "16-bit PNG": encode_image(Image.fromarray(GRAY_16_BIT)),
    "16-bit JPEG 2000": encode_image(Image.fromarray(GRAY_16_BIT), "JPEG2000"),
    "16-bit TIFF": encode_tiff(GRAY_16_BIT, byteorder=">"),
    "16-bit color TIFF": encode_tiff(np.dstack([GRAY_16_BIT] * 3)),
    "16-bit WhiteIsZero TIFF": encode_tiff(~GRAY_16_BIT, photometric="miniswhite"),
    "12-bit TIFF": make_12_bit_tiff(),
    "10-bit PGM": b"P5 8 8 1023 " + (GRAY / 255 * 1023).round().astype(">u2").tobytes(),
    "large color profile": encode_image(Image.fromarray(GRAY), icc_profile=bytes(1_500_000)),
    "corrupt EXIF": encode_image(Image.fromarray(GRAY), exif=b"Exif\0\0not a TIFF header"),
}
REJECTED_IMAGES = {
    **{
        dtype: (encode_tiff(GRAY.astype(dtype)), "no fixed range")
        for dtype in ("i1", "i2", "u4", "f4")
    },
    "planar": (
        encode_tiff(np.stack([GRAY_16_BIT] * 3), photometric="rgb", planarconfig="separate"),
        "planes",
    ),
    "JPEG 2000": (make_12_bit_color_jpeg2000(), "up to 8 bits"),
}


@pytest.mark.parametrize("case", SUPPORTED_IMAGES)
def test_supported_pixel_formats_decode_to_same_rgb(case):
    assert np.array_equal(decode_image(SUPPORTED_IMAGES[case]), np.dstack([GRAY] * 3))


@pytest.mark.parametrize("case", REJECTED_IMAGES)
def test_pixel_formats_that_pillow_misreads_are_rejected(case):
    data, message = REJECTED_IMAGES[case]
    with pytest.raises(ValueError, match=message):
        decode_image(data)


def test_16_bit_values_are_rounded_to_nearest_level():
    values = np.arange(65536, dtype=np.uint16).reshape(256, 256)
    actual = decode_image(encode_image(Image.fromarray(values)))[..., 0]
    assert np.array_equal(actual, (values.astype(int) + 128) // 257)


def test_alpha_is_composited_over_white():
    pixels = decode_image(encode_image(Image.new("RGBA", (2, 2), (255, 0, 0, 51))))
    assert pixels[0, 0].tolist() == [255, 204, 204]


@pytest.mark.parametrize("mode", ["P", "I;16"])
def test_transparent_color_becomes_white(mode):
    assert (decode_image(encode_image(Image.new(mode, (2, 2)), transparency=0)) == 255).all()


@pytest.mark.parametrize("image_format", ["PNG", "TIFF", "WEBP"])
def test_exif_rotation_is_applied(image_format):
    upright = make_image(0, 6, 9)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    rotated = upright.transpose(Image.Transpose.ROTATE_90)
    data = encode_image(rotated, image_format, exif=exif, lossless=True)
    assert np.array_equal(decode_image(data), upright)


def test_exif_rotation_is_applied_when_resolution_tag_is_text():
    orientation_tag = struct.pack("<HHII", ExifTags.Base.Orientation, 3, 1, 6)
    resolution_tag = struct.pack("<HHI4s", ExifTags.Base.XResolution, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation_tag + resolution_tag + bytes(4)
    data = encode_image(make_image(0, 9, 6), "JPEG", exif=exif)
    assert np.array_equal(decode_image(data), np.rot90(Image.open(io.BytesIO(data)), -1))


def test_postscript_is_not_passed_to_ghostscript():
    with pytest.raises(Image.UnidentifiedImageError):
        decode_image(encode_image(make_image(0), "EPS"))
