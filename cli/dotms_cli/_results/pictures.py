"""Save a run's result as a picture: an image, a class mask, or detections on the input."""

import io
import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from PIL import Image

import dotms
from dotms_cli._files import write_atomically
from dotms_cli._inputs.images import Photo, swap_red_and_blue
from dotms_cli._results.detections import Detection
from dotms_cli._results.drawing import draw_detections, draw_mask, draw_overlay, mask_color
from dotms_cli._results.labels import Labels, class_count, identify, require_fit
from dotms_cli._results.run import Run
from dotms_cli._tensors import Array, type_text
from dotms_cli._terminal import counted, tell

Report: TypeAlias = dict[str, Any]
"""What a picture shows, for the JSON."""

_USUAL_RANGES = ((0, 1), (-1, 1), (0, 255))
_OVERSHOOT = 0.1  # Of a range's top. Networks that make images seldom clip them.
_SETTINGS: dict[str, dict[str, Any]] = {"JPEG": {"quality": 95}, "WEBP": {"lossless": True}, "GIF": {"optimize": False}}
_NETPBM_MODES = {".pbm": "1", ".pgm": "L", ".ppm": "RGB"}
_FEW_CLASSES = 32  # Bytes that all lie below this would make a black image, so they are taken for classes.
_MOST_ELONGATED = 16  # Beyond this, a matrix is a table of anchors or tokens.


@dataclass(frozen=True, slots=True)
class _Drawn:
    image: Image.Image
    description: str
    report: Report


def save_picture(
    path: Path,
    run: Run,
    detections: list[Detection] | None,
    labels: Labels,
    draw: Literal["image", "mask", "overlay"] | None,
    value_range: tuple[float, float] | None,
) -> Report:
    if detections is None or draw:
        drawn = _draw_output(run, labels, draw, value_range)
    else:
        description = f"the input with {counted(len(detections), 'detection')}"
        drawn = _Drawn(draw_detections(detections, _backdrop(run)), description, {"kind": "detections"})
    write_atomically(path, _encode(drawn.image, path))
    tell(f"Saved {path}: {drawn.description}.")
    return drawn.report | {"width": drawn.image.width, "height": drawn.image.height}


def _draw_output(run: Run, labels: Labels, draw: str | None, value_range: tuple[float, float] | None) -> _Drawn:
    name, batch = _choose_output(run, is_asked_for=bool(draw or value_range))
    values, subject = batch[0], f"output {name!r}" + f" (the first of {len(batch)} in the batch)" * (len(batch) > 1)
    if flawed := int(np.count_nonzero(~np.isfinite(values))):
        tell(f"Warning: output {name!r} has {counted(flawed, 'value')} of NaN or infinity.")
    kind = draw or ("mask" if not value_range and _holds_classes(values, labels) else "image")
    report: Report = {"kind": kind, "output": name}
    if kind == "image":
        if values.shape[2] not in (1, 3, 4):
            raise dotms.InputError(f"output {name!r} has {values.shape[2]:,} channels, and an image has 1, 3 or 4")
        low, high = value_range or _range_of(values)
        description = f"{subject} as an image, with {low:.6g} as black and {high:.6g} as white"
        return _Drawn(_as_image(values, low, high, run), description, report | {"range": (low, high)})
    classes = _classes_of(values, labels)
    legend = [
        identify(index, labels) | {"share": count / classes.size, "color": f"#{bytes(mask_color(index)).hex()}"}
        for index, count in zip(*(part.tolist() for part in np.unique(classes, return_counts=True)), strict=True)
    ]
    report["classes"] = sorted(legend, key=lambda entry: -entry["share"])
    if kind == "overlay":
        return _Drawn(draw_overlay(classes, _backdrop(run)), f"the input, tinted by the classes of {subject}", report)
    return _Drawn(draw_mask(classes), f"{subject} as a class mask", report)


def _choose_output(run: Run, is_asked_for: bool) -> tuple[str, Array]:
    """The first that is shaped like a picture, as [batch, height, width, channels]."""
    found = [
        (name, batch)
        for name, array in run.outputs.items()
        if (batch := _as_batch(run, name, array, is_asked_for)) is not None
    ]
    if not found:
        types = ", ".join(f"{name!r} is {type_text(array)}" for name, array in run.outputs.items())
        raise dotms.InputError(f"no output is an image, a mask or a list of detections: {types}; save them as .npz")
    if len(found) > 1:
        tell(f"{len(found)} outputs could be drawn; --output NAME chooses another.")
    return found[0]


def _as_batch(run: Run, name: str, array: Array, is_asked_for: bool) -> Array | None:
    if array.dtype.kind not in "fiub" or array.ndim not in (2, 3, 4) or not array.size:
        return None
    values = run.real_values(name, array)
    if values.ndim == 3 and values.dtype.kind in "iub" and not {values.shape[0], values.shape[2]} & {1, 3, 4}:
        values = values[..., np.newaxis]  # A batch of masks.
    values = values.reshape((1,) * (4 - values.ndim) + values.shape)
    readings = [values, values.transpose(0, 2, 3, 1)]
    if (tensor := run.info(name)) and tensor.layout == "NCHW":  # The label is often careless, so it only breaks a tie.
        readings.reverse()

    def is_like_input(batch: Array) -> bool:
        if (pixels := run.input_pixels) is None:
            return False
        return math.isclose(batch.shape[1] / batch.shape[2], pixels.shape[0] / pixels.shape[1], rel_tol=0.1)

    def is_possible(batch: Array) -> bool:
        short, long = sorted(batch.shape[1:3])
        is_table = array.ndim < 4 and long > _MOST_ELONGATED * short
        return short > 1 and (is_asked_for or not is_table)

    def oddness(batch: Array) -> tuple[int, ...]:
        _, height, width, channels = batch.shape
        return not is_like_input(batch), channels not in (1, 3), height != width, channels

    return min(filter(is_possible, readings), key=oddness, default=None)


def _holds_classes(values: Array, labels: Labels) -> bool:
    channels = values.shape[2]
    if channels == 1:
        if values.dtype == np.uint8:
            return bool(labels or values.max() < _FEW_CLASSES)
        return bool(labels) or (values.dtype.kind != "f" and values.dtype != np.int8)
    if channels not in (3, 4) or labels:
        return True
    with np.errstate(all="ignore"):
        return bool(values.min() >= 0 and np.allclose(values.sum(axis=2, dtype=np.float64), 1, atol=0.02))  # A softmax.


def _classes_of(values: Array, labels: Labels) -> Array:
    if values.shape[2] > 1:
        require_fit(labels, [values.shape[2]])
        classes: Array = (np.fmax(values, -np.inf) if values.dtype.kind == "f" else values).argmax(axis=2)
        return classes
    plane = np.nan_to_num(values[..., 0].astype(np.float64)).clip(-(2**31), 2**31)
    if (plane != np.rint(plane)).any():  # One class against the rest, as a probability or a logit.
        plane = plane > (0.5 if plane.min() >= 0 and plane.max() <= 1 else 0)
    classes = plane.astype(np.int64)
    if labels and classes.max() >= class_count(labels):
        raise dotms.InputError(f"--labels has {counted(len(labels), 'label')}, but the mask has class {classes.max()}")
    return classes


def _range_of(values: Array) -> tuple[float, float]:
    """The values that stand for black and white."""
    if values.dtype in (np.uint8, np.int8):
        return np.iinfo(values.dtype).min, np.iinfo(values.dtype).max
    if not (finite := values[np.isfinite(values)].astype(np.float64)).size:
        return _USUAL_RANGES[0]
    darkest, brightest = np.percentile(finite, [1, 99])
    for low, high in _USUAL_RANGES:
        slack = _OVERSHOOT * high
        if low - slack <= darkest and brightest <= high + slack and (high == 1 or brightest > slack):
            return low, high
    low, high = finite.min().item(), finite.max().item()
    return (low, high) if low < high else (min(low, 0), max(high, 0))


def _as_image(values: Array, low: float, high: float, run: Run) -> Image.Image:
    with np.errstate(all="ignore"):
        fractions = np.nan_to_num((values.astype(np.float64) - low) / (high - low)).clip(0, 1)
    pixels = np.rint(255 * fractions).astype(np.uint8)
    if run.reader.preparation.channel_order == "bgr":
        pixels = swap_red_and_blue(pixels)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _backdrop(run: Run) -> Photo:
    if run.photo:
        return run.photo
    if run.input_pixels is None:
        raise dotms.InputError("there is nothing to draw on: no input is an image")
    return Photo(_as_image(run.input_pixels, *_range_of(run.input_pixels), run))


def _encode(image: Image.Image, path: Path) -> bytes:
    extension = path.suffix.lower()
    encoder = Image.registered_extensions()[extension]
    if encoder in ("JPEG", "PPM"):  # They have neither palettes nor transparency.
        if image.mode == "RGBA":
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        image = image.convert(_NETPBM_MODES.get(extension, "L" if image.mode == "L" else "RGB"))
    buffer = io.BytesIO()
    try:
        image.save(buffer, encoder, **_SETTINGS.get(encoder, {}))
    except (OSError, ValueError, struct.error) as error:
        raise dotms.InputError(f"{path}: {image.width:,} by {image.height:,} pixels cannot be saved: {error}") from None
    return buffer.getvalue()
