"""Draw masks and boxes. Import this only when Pillow is known to be there."""

import colorsys
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dotms_cli._inputs.images import Photo
from dotms_cli._results.detections import SIDES, Detection
from dotms_cli._tensors import Array
from dotms_cli._terminal import printable

_GOLDEN_RATIO = 0.618034  # Steps of it keep the hues of nearby classes far apart.
_SHADES = ((0.95, 0.62), (0.55, 0.62), (0.95, 0.42))  # For the classes whose hues come close again.
_PALETTE_SIZE = 256
_LONGEST_CAPTION = 40


def class_color(index: int) -> tuple[int, ...]:
    """Dark enough to carry white text."""
    saturation, brightness = _SHADES[index % len(_SHADES)]
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(index * _GOLDEN_RATIO % 1, saturation, brightness))


def mask_color(index: int) -> tuple[int, ...]:
    """Class 0 is usually the background, and negative ones mean "ignore"."""
    return tuple(round(1.6 * part) for part in class_color(index)) if index > 0 else (0, 0, 0)


def draw_mask(classes: Array) -> Image.Image:
    """With a palette if it can, so that each pixel's value is its class."""
    if classes.min() >= 0 and classes.max() < _PALETTE_SIZE:
        image = Image.fromarray(classes.astype(np.uint8))
        image.putpalette([part for index in range(_PALETTE_SIZE) for part in mask_color(index)])
        return image
    present, positions = np.unique(classes, return_inverse=True)
    colors = np.array([mask_color(index) for index in present.tolist()], np.uint8)
    return Image.fromarray(colors[positions.reshape(classes.shape)])


def draw_overlay(classes: Array, photo: Photo) -> Image.Image:
    """Tints the photo. The background, and what the model did not see, stay as they are."""
    tint = draw_mask(classes).convert("RGB")
    tint.putalpha(Image.fromarray((classes > 0).astype(np.uint8) * 128))
    left, top, right, bottom = photo.place
    extent = (left * tint.width, top * tint.height, right * tint.width, bottom * tint.height)
    tint = tint.transform(photo.image.size, Image.Transform.EXTENT, extent)
    return Image.alpha_composite(photo.image.convert("RGBA"), tint).convert("RGB")


def draw_detections(detections: Sequence[Detection], photo: Photo) -> Image.Image:
    image = photo.image.convert("RGB")
    pen = ImageDraw.Draw(image)
    size = max(10, round(math.sqrt(image.width * image.height) / 28))
    font, margin = ImageFont.load_default(size), max(1, size // 6)
    boxes = []
    for detection in reversed(detections):  # The best come first, and end up on top.
        corners = photo.locate(np.array([detection["box"][side] for side in SIDES]))
        left, top, right, bottom = np.rint(corners).tolist()
        if left < right and top < bottom:  # Neither outside the image nor NaN.
            pen.rectangle((left, top, right - 1, bottom - 1), outline=class_color(detection["class"]), width=margin)
            boxes.append((left, top, detection))
    for left, top, detection in boxes:  # Afterwards, so that no line crosses a caption.
        color, caption = class_color(detection["class"]), _caption(detection)
        width, height = pen.textlength(caption, font) + 2 * margin, size + 2 * margin
        x, y = max(0, min(left, image.width - width)), top - height if top >= height else top
        pen.rectangle((x, y, x + width, y + height - 1), fill=color)
        pen.text((x + margin, y + margin // 2), caption, "white", font)
    return image


def _caption(detection: Detection) -> str:
    label = printable(detection.get("label", ""))[:_LONGEST_CAPTION]
    name = label if label and label.isascii() else f"class {detection['class']}"  # Pillow's font has little else.
    return f"{name} {detection['score']:.2f}"
