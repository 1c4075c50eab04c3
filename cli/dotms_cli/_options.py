"""Options that commands share. A group of them reaches the command as one object."""

import codecs
import dataclasses
import functools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

import click

import dotms
from dotms_cli._inputs import InputFiles, Preparation
from dotms_cli._inputs.shapes import ShapeOption

Command: TypeAlias = Callable[..., Any]
Decorator: TypeAlias = Callable[[Command], Command]

_LONGEST_KEY_FILE = 4096  # Bytes.


@dataclass(frozen=True, slots=True)
class Engine:
    """How to run a model."""

    threads: int | None
    backend: Literal["auto", "native", "numpy"]
    max_memory: int
    timeout: float | None
    precision: Literal["float32", "float16"]

    def load(self, path: Path, key: str | None) -> dotms.Model:
        return dotms.load(path, max_memory=self.max_memory, key=key)

    def interpreter(self, model: dotms.Model) -> dotms.Interpreter:
        return dotms.Interpreter(model, **dataclasses.asdict(self))


# Parsers of option values. Click turns a ValueError into a usage error.


def _shape(text: str) -> ShapeOption:
    name, equals, sizes = text.rpartition("=")
    sizes = sizes.strip("[]() ").removesuffix(",")
    dims = re.split("[,x]", sizes) if sizes else []
    if not all(re.fullmatch(r"\s*(-1|\d{1,18})\s*", dim) for dim in dims):
        raise ValueError(f"{text!r} is not a shape such as input=1,224,224,3")
    return ShapeOption(name if equals else None, tuple(map(int, dims)))


def growth(text: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"([^=]+)(?:=([1-9]\d{0,8}))?", text)):
        raise ValueError(f"{text!r} is not a name with a positive step, such as width=32")
    return match[1], int(match[2] or 1)


def _byte_count(text: str) -> int:
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?(?:([KMGT])I?)?B?", text.upper())
    if not match or not (count := int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))):
        raise ValueError(f"{text!r} is not a size such as 512M or 2G")
    return count


def seconds(text: str) -> float:
    if not 0 < (number := float(text)) < math.inf:
        raise ValueError(f"{text!r} is not a positive number of seconds")
    return number


def _per_channel(text: str) -> tuple[float, ...]:
    try:
        fractions = (item.partition("/") for item in text.split(","))
        numbers = tuple(float(above) / float(below if slash else 1) for above, slash, below in fractions)
    except (ValueError, ZeroDivisionError):
        numbers = ()
    if not numbers or not all(map(math.isfinite, numbers)):
        raise ValueError(f"{text!r} is not a number such as 127.5 or 1/255, nor one per channel with commas between")
    return numbers


def _crop_ratio(text: str) -> float:
    ratio, *others = _per_channel(text)
    if others or not 0.01 <= ratio <= 1:
        raise ValueError(f"{text!r} is not a ratio from 0.01 to 1, such as 0.875 or 224/256")
    return ratio


def value_range(text: str) -> tuple[float, float]:
    match tuple(map(float, text.split(","))):
        case (low, high) if 0 < abs(high - low) < math.inf:
            return low, high
    raise ValueError(f"{text!r} is not two different numbers, such as -1,1")


class _Secret(str):
    def __repr__(self) -> str:
        return "<key>"


def _read_key(_: click.Context, __: click.Parameter, path: Path | None) -> str | None:
    """No message names the file, since someone may have typed the key in its place."""
    if path is None:
        return None
    try:
        with path.open("rb") as stream:
            is_wide = stream.peek().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # As PowerShell writes.
            return _Secret(stream.read(_LONGEST_KEY_FILE).decode("utf-16" if is_wide else "utf-8-sig", "replace"))
    except OSError as error:
        raise dotms.InputError(f"cannot read the file given to --key-file: {error.strerror}") from None


def _group(keyword: str, bundle: type[Any], *options: Decorator) -> Decorator:
    """Add the options, and pass the command one dataclass of their values under `keyword`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def bundled(**values: Any) -> Any:
            fields = {field.name: values.pop(field.name) for field in dataclasses.fields(bundle)}
            return command(**values, **{keyword: bundle(**fields)})

        decorated: Command = bundled
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


PATH = click.Path(path_type=Path, readable=False)
"""Unchecked, because a missing file is bad input (status 1) rather than wrong usage."""

model_argument = click.argument("model_path", metavar="MODEL", type=PATH)
key_option = click.option(
    "--key-file",
    "key",
    type=PATH,
    callback=_read_key,
    metavar="FILE",
    help="A file with an encrypted model's key, in hexadecimal.",
)
"""Gives the command `key: str | None`, for `dotms.load`."""
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
shape_option = click.option(
    "--shape",
    "shapes",
    type=_shape,
    multiple=True,
    metavar="[NAME=]DIMS",
    help="An input's shape, such as x=1,224,224,3. -1 leaves a size open.",
)

input_options = _group(
    "inputs",
    InputFiles,
    click.option(
        "-i",
        "--input",
        "arguments",
        multiple=True,
        metavar="[NAME=]FILE",
        help="An input: .npy, .npz, .bin, .txt, an image or a sound. Without names, files fill the inputs in order.",
    ),
    click.option("--random", is_flag=True, help="Fill the inputs that have no file with seeded random values."),
)

preparation_options = _group(
    "preparation",
    Preparation,
    shape_option,
    click.option(
        "--mean",
        type=_per_channel,
        metavar="M[,M,M]",
        help="An image becomes (pixel - mean) * scale, with pixels from 0 to 255.  [default: 0; 128 for int8]",
    ),
    click.option("--scale", type=_per_channel, metavar="S[,S,S]", help="See --mean.  [default: 1/255; 1 for integers]"),
    click.option(
        "--channel-order",
        type=click.Choice(["rgb", "bgr"], case_sensitive=False),
        default="rgb",
        show_default=True,
        help="The order in which the model takes an image's colours.",
    ),
    click.option(
        "--fit",
        type=click.Choice(["stretch", "crop", "letterbox"]),
        default="stretch",
        show_default=True,
        help="How an image gets the input's size: whole and distorted, its centre only, or whole between bars.",
    ),
    click.option(
        "--crop-ratio",
        type=_crop_ratio,
        default="0.875",
        show_default=True,
        metavar="R",
        help="The share of the resized image that --fit crop keeps, as in 224/256.",
    ),
    click.option(
        "--fill",
        type=click.IntRange(0, 255),
        default=0,
        show_default=True,
        metavar="GREY",
        help="The pixel value of the bars of --fit letterbox.",
    ),
    click.option(
        "--sample-rate",
        type=click.IntRange(1, 768_000),
        metavar="HZ",
        help="The model's rate, to which a sound is resampled.  [default: the sound's own]",
    ),
    click.option("--quantize", is_flag=True, help="Quantize floats for quantized inputs, and dequantize the outputs."),
)

max_memory_option = click.option(
    "--max-memory",
    type=_byte_count,
    default="8G",
    show_default=True,
    metavar="SIZE",
    help="Refuse work that needs more memory.",
)
timeout_option = click.option("--timeout", type=seconds, metavar="SECONDS", help="Stop a run that takes longer.")

engine_options = _group(
    "engine",
    Engine,
    click.option("--threads", type=click.IntRange(min=1), metavar="N", help="[default: the usable cores]"),
    click.option("--backend", type=click.Choice(["auto", "native", "numpy"]), default="auto", show_default=True),
    max_memory_option,
    timeout_option,
    click.option(
        "--precision",
        type=click.Choice(["float32", "float16"]),
        default="float32",
        show_default=True,
        help="float16 rounds inputs, weights and each node's results, as phones usually do.",
    ),
)
