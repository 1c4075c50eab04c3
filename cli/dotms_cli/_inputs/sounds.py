"""Sound files, as the samples that a model's input takes."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

import dotms
from dotms_cli._extras import require_extra
from dotms_cli._inputs.preparation import Preparation
from dotms_cli._inputs.shapes import check_size, expectation
from dotms_cli._tensors import Array

if TYPE_CHECKING:
    from soundfile import SoundFile

SOUND_EXTENSIONS = (".wav", ".flac", ".ogg", ".mp3")
_FULL_SCALE = 32768  # Of 16-bit samples.


class SoundAxes(NamedTuple):
    time: int
    stereo: int | None


def sound_axes(shape: Sequence[int | str | None]) -> SoundAxes | None:
    """None unless the shape is a waveform's: all axes but time and a pair of channels have size 1, or are open."""
    if not shape or 0 in shape:
        return None
    fixed = {axis: size for axis, size in enumerate(shape) if isinstance(size, int)}
    longest = max(fixed, key=lambda axis: (fixed[axis], axis), default=0)
    time = max((axis for axis in range(len(shape)) if axis not in fixed), default=longest)
    if time == 0 and fixed.get(longest, 0) > 2:  # An open first axis is then the batch.
        time = longest
    match [axis for axis, size in fixed.items() if axis != time and size > 1]:
        case []:
            return SoundAxes(time, None)
        case [axis] if fixed[axis] == 2 and len(shape) <= 3:  # With more axes, a pair is a complex spectrum.
            return SoundAxes(time, axis)
    return None


def takes_sound(tensor: dotms.TensorInfo) -> bool:
    if tensor.dtype is None or not sound_axes(tensor.shape or ()):
        return False
    return tensor.dtype.kind == "f" or tensor.dtype == np.int16 or tensor.quantization is not None


def read_sound(content: bytes, tensor: dotms.TensorInfo, preparation: Preparation, max_memory: int) -> Array:
    dims = tensor.shape or ()
    if not (axes := sound_axes(dims)) or not takes_sound(tensor):
        raise dotms.InputError(
            f"{expectation(tensor)}, which is not a mono or stereo waveform; "
            "for a model that takes spectra or tokens, save those as .npy"
        )
    samples = _decode(content, preparation.sample_rate, max_memory)
    channels = 1 if axes.stereo is None else 2
    if samples.shape[1] != channels:
        samples = samples.mean(axis=1, keepdims=True).repeat(channels, axis=1)
    shape = [dim if isinstance(dim, int) else len(samples) if axis == axes.time else 1 for axis, dim in enumerate(dims)]
    check_size(tensor, shape, max_memory)
    if (length := shape[axes.time]) != len(samples):
        change = "a longer sound is cut" if len(samples) > length else "a shorter sound is padded with silence"
        warnings.warn(f"input {tensor.name!r} takes {length:,} samples, so {change}", stacklevel=1)
        samples = np.pad(samples[:length], ((0, max(0, length - len(samples))), (0, 0)))
    if axes.stereo is not None and axes.stereo < axes.time:
        samples = samples.T
    if tensor.dtype == np.int16 and tensor.quantization is None:
        samples = to_16_bits(samples)
    return samples.reshape(shape)


def sample_rate_of(content: bytes) -> int:
    with _opened(content) as sound:
        return int(sound.samplerate)


def to_16_bits(samples: Array) -> Array:
    whole: Array = np.rint(samples.clip(-1, 1).astype(np.float32) * _FULL_SCALE)
    return whole.clip(max=_FULL_SCALE - 1).astype(np.int16)


def _decode(content: bytes, rate: int | None, max_memory: int) -> Array:
    """[time, channels], from -1 to 1."""
    with _opened(content) as sound:
        stretch = max(1, (rate or 0) / sound.samplerate)
        if (needed := round(4 * sound.frames * sound.channels * stretch)) > max_memory:
            raise dotms.InputError(f"its samples need {needed:,} bytes, and --max-memory is {max_memory:,}")
        samples: Array = sound.read(sound.frames, "float32", always_2d=True)
        if rate and rate != sound.samplerate:
            require_extra("audio", module="soxr", package="soxr", purpose="resampling a sound")
            import soxr

            samples = soxr.resample(samples, sound.samplerate, rate)
    if not samples.size:
        raise dotms.InputError("it has no samples")
    return samples


@contextmanager
def _opened(content: bytes) -> Iterator["SoundFile"]:
    require_extra("audio", module="soundfile", package="soundfile", purpose="reading a sound")
    import soundfile

    try:
        with soundfile.SoundFile(io.BytesIO(content)) as sound:
            yield sound
    except soundfile.LibsndfileError as error:
        raise dotms.InputError(f"the sound cannot be decoded: {error.error_string}") from None
