"""Save a waveform output as a sound file."""

import io
from pathlib import Path

import numpy as np
import soundfile

import dotms
from dotms_cli._files import write_atomically
from dotms_cli._inputs.sounds import sample_rate_of, sound_axes, to_16_bits
from dotms_cli._results.run import Run
from dotms_cli._tensors import Array, type_text
from dotms_cli._terminal import counted, tell

_USUAL_RATE = 16000  # Of speech models.


def save_sound(path: Path, run: Run) -> dict[str, object]:
    """Returns what was saved, for the JSON."""
    name, samples = _choose_output(run)
    if samples.dtype.kind == "f":
        if not np.isfinite(samples).all():
            raise dotms.InputError(f"output {name!r} holds NaN or infinity; --check finds where that starts")
        if clipped := int(np.count_nonzero(np.abs(samples) > 1)):
            tell(f"Warning: {counted(clipped, 'sample')} beyond -1 to 1 had to be clipped.")
        samples = to_16_bits(samples)
    rate, buffer = _sample_rate(run), io.BytesIO()
    try:
        soundfile.write(buffer, samples, rate, "PCM_16", format=path.suffix[1:])
    except soundfile.LibsndfileError as error:
        raise dotms.InputError(f"{path}: the sound cannot be saved: {error.error_string}") from None
    write_atomically(path, buffer.getvalue())
    length, channels = samples.shape
    layout = "mono" if channels == 1 else "stereo"
    tell(f"Saved {path}: output {name!r} as {length / rate:.2f} s of 16-bit {layout} at {rate:,} Hz.")
    return {"output": name, "sample_rate": rate, "channels": channels, "samples": length}


def _choose_output(run: Run) -> tuple[str, Array]:
    """The longest waveform, as [time, channels]. Short ones are usually scores."""
    shapes = [array.shape for array in run.inputs]
    states = set(shapes[1:]) - set(shapes[:1]) if len(run.outputs) > 1 else set()  # A streaming model hands these back.
    found = []
    for name, array in run.outputs.items():
        if array.shape in states:
            continue
        values = run.real_values(name, array)
        if (values.dtype.kind == "f" or values.dtype == np.int16) and (axes := sound_axes(values.shape)):
            found.append((name, np.moveaxis(values, axes.time, 0).reshape(values.shape[axes.time], -1)))
    if not found:
        types = ", ".join(f"{name!r} is {type_text(array)}" for name, array in run.outputs.items())
        raise dotms.InputError(f"no output is a mono or stereo waveform: {types}; save them as .npz")
    if len(found) > 1:
        tell(f"{len(found)} outputs could be sounds; --output NAME chooses another.")
    return max(found, key=lambda output: len(output[1]))


def _sample_rate(run: Run) -> int:
    if rate := run.reader.preparation.sample_rate:
        return rate
    if found := run.first_file("sound"):
        return sample_rate_of(found[1])
    tell(f"Assuming {_USUAL_RATE:,} Hz, since a model does not record its rate; --sample-rate sets another.")
    return _USUAL_RATE
