import struct
import wave
from pathlib import Path

import numpy as np
import pytest

from support import assert_same

MONO = np.float32([0, 0.5, -0.5, 0.25, -1, 0.75])
STEREO = np.stack([MONO, MONO[::-1]], axis=1)
PCM, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE


def write_wav(path, samples, bits=16, code=PCM, rate=8000, is_extensible=False):
    """By the format's definition, with the odd-sized chunk of tags that editors add."""
    channels, size = samples[0].size, bits // 8
    if code == FLOAT:
        data = samples.astype(f"<f{size}").tobytes()
    else:
        whole = [int(sample * 2 ** (bits - 1)) + 128 * (bits == 8) for sample in samples.ravel().tolist()]
        data = b"".join(number.to_bytes(size, "little", signed=bits > 8) for number in whole)
    tag, frame = EXTENSIBLE if is_extensible else code, channels * size
    header = struct.pack("<HHIIHH", tag, channels, rate, rate * frame, frame, bits)
    if is_extensible:
        header += struct.pack("<HHII", 22, bits, 0, code) + bytes.fromhex("00001000800000aa00389b71")
    chunks = ((b"fmt ", header), (b"LIST", b"INFOISFT\3\0\0\0ab\0"), (b"data", data))
    body = b"".join(name + struct.pack("<I", len(part)) + part + bytes(len(part) % 2) for name, part in chunks)
    Path(path).write_bytes(b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body)


def read_wav(path):
    with wave.open(path) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), "<i2").reshape(-1, sound.getnchannels())
        return np.float32(samples / 32768), sound.getframerate()


@pytest.mark.parametrize("is_extensible", [False, True])
@pytest.mark.parametrize(("bits", "code"), [(8, PCM), (16, PCM), (24, PCM), (32, PCM), (32, FLOAT), (64, FLOAT)])
def test_every_encoding_reads_the_same(dotms, bits, code, is_extensible):
    dotms.echo((1, -1, 2))
    write_wav("x.WAV", STEREO, bits, code, is_extensible=is_extensible)
    assert_same(dotms.fed("-i", "x.WAV"), STEREO[None])


@pytest.mark.parametrize(
    ("samples", "shape", "expected"),
    [
        (MONO, (-1,), MONO),
        (MONO, (-1, 6), MONO[None]),
        (MONO, (-1, 1), MONO[:, None]),
        (MONO, (-1, 2, -1), np.stack([MONO, MONO])[None]),
        (STEREO, (1, 2, 6), STEREO.T[None]),
        (STEREO, (-1, -1), STEREO.mean(axis=1)[None]),
        (MONO, (1, -1), np.int16(MONO * 32768)[None]),
    ],
)
def test_a_sound_takes_the_inputs_shape_and_type(dotms, samples, shape, expected):
    dotms.echo(shape, dtype=expected.dtype)
    write_wav("x.wav", samples)
    assert_same(dotms.fed("-i", "x.wav"), expected)


@pytest.mark.filterwarnings("always")
@pytest.mark.parametrize(("length", "word"), [(4, "cut"), (8, "padded")])
def test_a_fixed_length_is_met_with_a_warning(dotms, length, word):
    dotms.echo((1, length))
    write_wav("x.wav", MONO)
    assert word in dotms("run", "echo.ms", "-i", "x.wav", "-o", "y.wav").stderr
    assert read_wav("y.wav")[0].ravel().tolist() == [*MONO, 0, 0][:length]


@pytest.mark.parametrize("shape", [(1, 2, -1), (-1, 2)])
def test_a_sound_comes_out_as_it_went_in(dotms, shape):
    dotms.echo(shape)
    write_wav("x.wav", STEREO, rate=22050)
    dotms("run", "echo.ms", "-i", "x.wav", "-o", "y.flac")
    assert Path("y.flac").read_bytes().startswith(b"fLaC")
    report = dotms.json("run", "echo.ms", "-i", "y.flac", "-o", "y.wav")["sound"]
    assert report == {"output": "x", "sample_rate": 22050, "channels": 2, "samples": 6}
    samples, rate = read_wav("y.wav")
    assert (samples.tolist(), rate) == (STEREO.tolist(), 22050)


def test_resampling_keeps_the_pitch_and_drops_what_would_alias(dotms):
    def tone(hertz, rate):
        return 0.4 * np.sin(2 * np.pi * hertz * np.arange(rate // 10) / rate)

    dotms.echo((1, -1))
    write_wav("x.wav", tone(440, 44100) + tone(12000, 44100), rate=44100)
    dotms("run", "echo.ms", "-i", "x.wav", "--sample-rate", 16000, "-o", "y.wav")
    samples, rate = read_wav("y.wav")
    assert rate == 16000
    assert np.abs(samples[:, 0] - tone(440, 16000))[200:-200].max() < 1e-3


def test_clipping_and_a_guessed_rate_are_told(dotms):
    dotms.echo((1, 1, 1, 3))
    np.save("x.npy", np.float32([[[[-3, 0.5, 2]]]]))
    messages = dotms("run", "echo.ms", "-i", "x.npy", "-o", "y.wav").stderr
    assert "2 samples beyond -1 to 1" in messages
    assert "Assuming 16,000 Hz" in messages
    assert read_wav("y.wav")[0].ravel().tolist() == [-1, 0.5, 32767 / 32768]


@pytest.mark.parametrize(
    ("array", "message"), [(np.zeros((1, 80, 9), "f"), "no output is a mono"), (np.float32([0, np.nan]), "holds NaN")]
)
def test_what_is_no_sound_is_not_saved(dotms, array, message):
    dotms.echo(array.shape)
    np.save("x.npy", array)
    assert message in dotms.error("run", "echo.ms", "-i", "x.npy", "-o", "y.wav")
    assert not Path("y.wav").exists()


@pytest.mark.parametrize(("shape", "dtype"), [((1, 1, 257, 2), "f"), ((1, 80, -1), "f"), ((1, -1), "i")])
def test_spectra_and_tokens_are_not_waveforms(dotms, shape, dtype):
    dotms.echo(shape, dtype=dtype)
    write_wav("x.wav", MONO)
    assert "not a mono or stereo waveform" in dotms.error("run", "echo.ms", "-i", "x.wav")


@pytest.mark.parametrize("kept", [0, 10, 30, -12])
def test_a_file_without_samples_is_refused(dotms, kept):
    dotms.echo((1, -1))
    write_wav("x.wav", MONO)
    Path("x.wav").write_bytes(Path("x.wav").read_bytes()[:kept])
    assert dotms.error("run", "echo.ms", "-i", "x.wav").startswith("Error: x.wav: ")


def test_a_streaming_models_state_is_not_its_sound(dotms):
    dotms.echo((1, 6), (2, 1, 128))
    assert dotms.json("run", "echo.ms", "--random", "-o", "y.wav")["sound"]["output"] == "x"


def test_a_quantized_input_needs_quantize(dotms):
    dotms.echo((1, 6), dtype=np.int8, quant=[(1 / 64, 3)])
    write_wav("x.wav", MONO)
    assert "--quantize" in dotms.error("run", "echo.ms", "-i", "x.wav")
    assert_same(dotms.fed("-i", "x.wav", "--quantize"), MONO[None])


def test_batch_takes_sounds_if_the_model_does(dotms):
    dotms.echo((1, -1))
    Path("in").mkdir()
    write_wav("in/a.wav", MONO)
    batch = ("batch", "echo.ms", "in", "-o", "out")
    assert [dotms.json(*batch)["done"] for _ in range(2)] == [1, 0]
    with np.load("out/a.wav.npz") as saved:
        assert_same(saved["x"], MONO[None])
    assert dotms.json(*batch, "--sample-rate", 16000)["done"] == 1
    assert "Ignoring 1 file" in dotms.error("batch", "digits.ms", "in", "-o", "out")
