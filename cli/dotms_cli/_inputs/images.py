"""Images, fitted and scaled for a model's input."""

import io
import struct
from fractions import Fraction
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


class Frame(NamedTuple):
    """How an input holds an image. A size of None is open."""

    batch: tuple[int, ...]
    height: int | None
    width: int | None
    channels: int
    channels_first: bool


class Photo(NamedTuple):
    """An image at its own size, and where it lies in a model's input."""

    image: "Image"
    place: tuple[float, float, float, float] = (0, 0, 1, 1)
    """Its left, top, right and bottom edges, in fractions of the input. Those of a cropped image lie outside."""

    def locate(self, box: Array) -> Array:
        """A box in fractions of the input, as one in the image's pixels. It is cut off at the edges."""
        start, end = np.reshape(self.place, (2, 2))
        corners: Array = ((box.reshape(2, 2) - start) / (end - start)).clip(0, 1) * self.image.size
        return corners.ravel()


class _Placement(NamedTuple):
    """Where the resized image lies, in the input's pixels."""

    left: int
    top: int
    width: int
    height: int


def read_image(content: bytes, tensor: dotms.TensorInfo, preparation: Preparation, max_memory: int) -> Array:
    if not (frame := frame_of(tensor)):
        raise dotms.InputError(f"{expectation(tensor)}, which is not an image with 1, 3 or 4 channels")
    image = _decode(content, _MODES[frame.channels])
    width, height, placement = _place(image, frame, preparation)
    check_size(tensor, (*frame.batch, height, width, frame.channels), max_memory)
    pixels = np.atleast_3d(_fit(image, width, height, placement, preparation.fill))
    if preparation.channel_order == "bgr":
        pixels = swap_red_and_blue(pixels)
    values = _normalize(pixels, tensor, preparation)
    if frame.channels_first:
        values = values.transpose(2, 0, 1)
    return np.broadcast_to(values, frame.batch + values.shape).copy()


def read_photo(content: bytes, tensor: dotms.TensorInfo, preparation: Preparation) -> Photo:
    """In colour, for a file that `read_image` has taken."""
    frame, image = frame_of(tensor), _decode(content, "RGB")
    assert frame is not None
    width, height, at = _place(image, frame, preparation)
    return Photo(image, (at.left / width, at.top / height, (at.left + at.width) / width, (at.top + at.height) / height))


def swap_red_and_blue(pixels: Array) -> Array:
    channels = pixels.shape[-1]
    return pixels[..., [2, 1, 0, 3][:channels]] if channels > 1 else pixels


def frame_of(tensor: dotms.TensorInfo) -> Frame | None:
    """The shape tells where the channels are. The file's layout label, often careless, only breaks a tie."""
    assert tensor.dtype is not None
    dims = [dim if isinstance(dim, int) else None for dim in tensor.shape or ()]
    if len(dims) in (3, 4) and 0 not in dims and tensor.dtype.kind in "fiu":
        *batch, first, middle, last = dims
        copies = tuple(size or 1 for size in batch)
        candidates = [(last, Frame(copies, first, middle, last or 3, False))]
        candidates.insert(tensor.layout != "NCHW", (first, Frame(copies, middle, last, first or 3, True)))
        for channels, frame in sorted(candidates, key=lambda candidate: candidate[0] is None):
            if channels is None or channels in _MODES:
                return frame
    return None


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


def _place(image: "Image", frame: Frame, preparation: Preparation) -> tuple[int, int, _Placement]:
    """The input's width and height, and the image's place in it."""
    width, height = frame.width or image.width, frame.height or image.height
    if preparation.fit == "stretch" or not (frame.width or frame.height):
        return width, height, _Placement(0, 0, width, height)
    if preparation.fit == "crop":  # Rounds as torchvision's Resize and CenterCrop do.
        sides = ((width, image.width), (height, image.height))
        zoom = max(Fraction(round(wanted / preparation.crop_ratio), own) for wanted, own in sides)
        across, down = int(image.width * zoom), int(image.height * zoom)
        return width, height, _Placement(round((width - across) / 2), round((height - down) / 2), across, down)
    zoom = min(Fraction(width, image.width), Fraction(height, image.height))
    across, down = max(1, round(image.width * zoom)), max(1, round(image.height * zoom))
    return width, height, _Placement((width - across) // 2, (height - down) // 2, across, down)


def _fit(image: "Image", width: int, height: int, at: _Placement, fill: int) -> Array:
    """Only the part that shows is resized, since the whole of a long strip could be huge."""
    from PIL import Image

    left, top = max(0, -at.left), max(0, -at.top)
    across, down = min(width, at.width), min(height, at.height)
    part = (
        left * image.width / at.width,
        top * image.height / at.height,
        (left + across) * image.width / at.width,
        (top + down) * image.height / at.height,
    )
    try:
        canvas = Image.new(image.mode, (width, height), f"rgb({fill}, {fill}, {fill})")
        canvas.paste(image.resize((across, down), Image.Resampling.BILINEAR, part), (max(0, at.left), max(0, at.top)))
    except (OverflowError, ValueError):
        raise dotms.InputError(f"an image cannot be resized to {width:,} by {height:,}") from None
    return np.asarray(canvas)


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
