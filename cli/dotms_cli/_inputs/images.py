"""Images, resized and scaled for a model's input."""

import io
import struct
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import dotms
from dotms_cli._extras import require_extra
from dotms_cli._inputs.preparation import Preparation
from dotms_cli._inputs.shapes import check_size, expectation
from dotms_cli._tensors import Array
from dotms_cli._terminal import counted

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_EXTENSIONS = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".pbm")
_DECODERS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")  # Some of Pillow's others start programs.
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


class _Frame(NamedTuple):
    """How an input holds an image. A size of None is open."""

    batch: tuple[int, ...]
    height: int | None
    width: int | None
    channels: int
    channels_first: bool


def read_image(content: bytes, tensor: dotms.TensorInfo, preparation: Preparation, max_memory: int) -> Array:
    frame = _frame_of(tensor)
    image = _decode(content, _MODES[frame.channels])
    height, width = frame.height or image.height, frame.width or image.width
    check_size(tensor, (*frame.batch, height, width, frame.channels), max_memory)
    pixels = np.atleast_3d(_resize(image, width, height))
    if preparation.channel_order == "bgr" and frame.channels > 1:
        pixels = pixels[..., [2, 1, 0, 3][: frame.channels]]
    values = _normalize(pixels, tensor, preparation)
    if frame.channels_first:
        values = values.transpose(2, 0, 1)
    return np.broadcast_to(values, frame.batch + values.shape).copy()


def _frame_of(tensor: dotms.TensorInfo) -> _Frame:
    """The shape tells where the channels are. The file's layout label, often careless, only breaks a tie."""
    assert tensor.dtype is not None
    dims = [dim if isinstance(dim, int) else None for dim in tensor.shape or ()]
    if len(dims) in (3, 4) and 0 not in dims and tensor.dtype.kind in "fiu":
        *batch, first, middle, last = dims
        copies = tuple(size or 1 for size in batch)
        candidates = [(last, _Frame(copies, first, middle, last or 3, False))]
        candidates.insert(tensor.layout != "NCHW", (first, _Frame(copies, middle, last, first or 3, True)))
        for channels, frame in sorted(candidates, key=lambda candidate: candidate[0] is None):
            if channels is None or channels in _MODES:
                return frame
    raise dotms.InputError(f"{expectation(tensor)}, which is not an image with 1, 3 or 4 channels")


def _decode(content: bytes, mode: str) -> "Image":
    """The picture as a viewer shows it: upright, in 8 bits, and on white unless `mode` keeps transparency."""
    require_extra("images", module="PIL", package="pillow", purpose="reading an image")
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(content), formats=_DECODERS))
        if image.mode == "F":
            raise dotms.InputError("its pixels are floats, whose range is unknown; save them as .npy")
        if image.mode.startswith("I"):  # Pillow would clip 16-bit values, not scale them.
            image = Image.fromarray(np.rint(np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
        if image.has_transparency_data and mode != "RGBA":
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert(mode)
    except UnidentifiedImageError:
        raise dotms.InputError(f"it is not an image in one of the formats {', '.join(_DECODERS)}") from None
    except (OSError, ValueError, TypeError, SyntaxError, struct.error, Image.DecompressionBombError) as error:
        raise dotms.InputError(f"the image cannot be decoded: {error}") from None


def _resize(image: "Image", width: int, height: int) -> Array:
    from PIL.Image import Resampling

    try:
        return np.asarray(image.resize((width, height), Resampling.BILINEAR))
    except (OverflowError, ValueError):
        raise dotms.InputError(f"an image cannot be resized to {width:,} by {height:,}") from None


def _normalize(pixels: Array, tensor: dotms.TensorInfo, preparation: Preparation) -> Array:
    assert tensor.dtype is not None
    dtype: np.dtype[Any] = (
        np.dtype(np.float32) if preparation.quantize and tensor.quantization is not None else tensor.dtype
    )
    is_float, channels = dtype.kind == "f", pixels.shape[-1]
    mean = preparation.mean or (128 if dtype == np.int8 else 0,)
    scale = preparation.scale or (1 / 255 if is_float else 1,)
    for option, numbers in (("--mean", mean), ("--scale", scale)):
        if len(numbers) not in (1, channels):
            problem = (
                f"{option} has {len(numbers)} values, but input {tensor.name!r} has {counted(channels, 'channel')}"
            )
            raise dotms.InputError(problem)
    with np.errstate(over="ignore"):
        values: Array = (pixels - np.array(mean, np.float64)) * scale
    if not is_float:
        values = np.rint(values)
    limits = np.finfo(dtype) if is_float else np.iinfo(dtype)
    if values.min() < float(limits.min) or values.max() > float(limits.max):
        raise dotms.InputError(f"{expectation(tensor)}, and --mean and --scale give values beyond the range of {dtype}")
    return values.astype(dtype)
