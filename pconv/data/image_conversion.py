"""Conversion of one encoded image to RGB, as a viewer would display it on a white background."""

import io
from contextlib import suppress

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin
from PIL import TiffImagePlugin as tiff

MAX_PIXELS = 100_000_000

# Pillow passes EPS, and the payload of an IPTC file, to Ghostscript. It only identifies the others.
_EXCLUDED_FORMATS = {"EPS", "IPTC", "BUFR", "GRIB", "HDF5", "MPEG", "WMF"}
_COMMON_FORMATS = ["JPEG", "PNG", "WEBP"]  # Tried first.
_FORMATS_SCALED_TO_16_BITS = ("PNG", "PPM", "JPEG2000")  # For any bit depth above 8.
Image.init()
FORMATS = _COMMON_FORMATS + [
    name for name in Image.ID if name not in _COMMON_FORMATS and name not in _EXCLUDED_FORMATS
]
SUFFIXES = {".mpo"} | {
    suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS
}
# Image types that Pillow cannot read. For some camera raw files it would read the thumbnail.
UNSUPPORTED_SUFFIXES = {
    ".heic", ".heif", ".hif", ".jxl", ".jxr", ".exr", ".hdr", ".pam", ".dcm", ".xcf",
    ".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2", ".srw",
}  # fmt: skip

_JPEG2000_SIZ_MARKER = b"\xff\x4f\xff\x51"
_JPEG2000_DEPTH_OFFSET = 42  # From the SIZ marker to the field that stores the bit depth − 1.
_NO_FIXED_RANGE = "its values have no fixed range; save it with 8 or 16 unsigned bits"

# Pillow limits a PNG's color profile to 1 MB, but printer profiles are larger.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


def _check_pixel_format(image: Image.Image, data: bytes) -> None:
    """Raise ValueError for an image that Pillow would silently decode to incorrect values."""
    if isinstance(image, tiff.TiffImageFile):
        bit_depth = image.tag_v2.get(tiff.BITSPERSAMPLE, (1,))[0]
        is_unsigned = image.tag_v2.get(tiff.SAMPLEFORMAT, (1,))[0] == 1
        if bit_depth > 16 or not is_unsigned:
            raise ValueError(_NO_FIXED_RANGE)
        is_planar = image.tag_v2.get(tiff.PLANAR_CONFIGURATION) == 2 and len(image.getbands()) > 1
        if is_planar and (
            image.mode == "LA" or (bit_depth > 8 and image.info["compression"] == "raw")
        ):
            raise ValueError(
                "its channels are stored as separate planes; save it interleaved, or as PNG"
            )
    elif image.format == "JPEG2000" and image.mode != "I;16":
        depth_field = data[data.index(_JPEG2000_SIZ_MARKER) + _JPEG2000_DEPTH_OFFSET]
        bit_depth = (depth_field & 0x7F) + 1
        if bit_depth > 8:  # Pillow would decode white as black.
            raise ValueError("color JPEG 2000 is supported up to 8 bits only; save it as PNG")
    elif image.mode == "F" or (
        image.mode.startswith("I") and image.format not in _FORMATS_SCALED_TO_16_BITS
    ):
        raise ValueError(_NO_FIXED_RANGE)


def open_image(data: bytes) -> Image.Image:
    """Parse and validate the header, without decoding the pixels."""
    image = Image.open(io.BytesIO(data), formats=FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    _check_pixel_format(image, data)
    return image


def has_multiple_frames(image: Image.Image) -> bool:
    """Return whether `image` is animated or has several pages, ignoring previews and layers."""
    return image.format not in ("MPO", "PSD") and getattr(image, "is_animated", False)


def _apply_exif_orientation(image: Image.Image) -> None:
    image.load()
    with suppress(SyntaxError):  # Invalid EXIF data is treated as having no orientation.
        image.getexif()
    # Pillow would serialize the other EXIF tags again, which fails if one has an unusual type.
    retained_keys = image.info.keys() & {"transparency", "timestamp"}  # WebP needs "timestamp".
    image.info = {key: image.info[key] for key in retained_keys}
    ImageOps.exif_transpose(image, in_place=True)


def _scale_to_8_bits(image: Image.Image) -> Image.Image:
    """Scale a grayscale image of more than 8 bits, which Pillow would clip."""
    tags = getattr(image, "tag_v2", {})
    level_count = 2 ** tags.get(tiff.BITSPERSAMPLE, (16,))[0]
    lookup_table = np.linspace(0, 255, level_count).round().astype(np.uint8)
    if tags.get(tiff.PHOTOMETRIC_INTERPRETATION) == 0:  # WhiteIsZero
        lookup_table = lookup_table[::-1]
    if "transparency" in image.info:
        lookup_table[image.info["transparency"]] = 255
    return Image.fromarray(lookup_table[np.asarray(image)])


def convert_to_rgb(image: Image.Image) -> Image.Image:
    _apply_exif_orientation(image)
    if image.mode.startswith("I"):
        image = _scale_to_8_bits(image)
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def crop_and_resize(image: Image.Image, size: int, crop: str) -> Image.Image:
    width, height = image.size
    if crop == "centre" and width != height:
        crop_size = min(width, height)
        left, top = (width - crop_size) // 2, (height - crop_size) // 2
        image = image.crop((left, top, left + crop_size, top + crop_size))
    return image.resize((size, size), Image.Resampling.BICUBIC)
