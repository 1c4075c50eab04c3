import numpy as np
import pytest
from PIL import Image

from support import assert_same

GREY = np.uint8([[0, 51, 102, 153, 204], [255, 204, 153, 102, 51]])
COLOUR = np.stack([GREY, 255 - GREY, GREY // 3], axis=-1)


def fed(dotms, image, shape, *options, **fields):
    dotms.echo(shape, **fields)
    Image.fromarray(image).save("x.png")
    return dotms.fed("-i", "x.png", *options)


def rotated(image):
    exif = Image.Exif()
    exif[0x0112] = 6  # To be turned a quarter clockwise.
    return image.transpose(Image.Transpose.ROTATE_90), {"exif": exif}


@pytest.mark.parametrize(
    ("path", "change"),
    [
        ("X.PNG", lambda image: (image, {})),
        ("x.bmp", lambda image: (image.convert("RGB"), {})),
        ("x.png", lambda image: (image.convert("RGBA"), {})),
        ("x.png", lambda image: (image.convert("LA"), {})),
        ("x.gif", lambda image: (image.convert("RGB").quantize(), {})),
        ("x.tif", lambda image: (image.convert("CMYK"), {})),
        ("x.png", lambda image: (Image.fromarray(np.uint16(image) * 257), {})),
        ("x.pgm", lambda image: (Image.fromarray(np.int32(image) * 257), {})),
        ("x.tif", lambda image: (Image.fromarray((np.uint16(image) * 257).astype(">u2")), {})),
        ("x.png", rotated),
        ("x.tif", rotated),
    ],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_every_form_of_a_picture_reads_the_same(dotms, path, change, channels):
    dotms.echo((1, 2, 5, channels))
    image, settings = change(Image.fromarray(GREY))
    image.save(path, **settings)
    assert_same(dotms.fed("-i", path), np.float32(GREY / 255)[None, ..., None].repeat(channels, -1))


def test_transparency_is_white_unless_the_model_takes_it(dotms):
    rgba = np.uint8([[[10, 20, 30, 255], [10, 20, 30, 0]]])
    assert fed(dotms, rgba, (1, 1, 2, 3), dtype=np.uint8).ravel().tolist() == [10, 20, 30, 255, 255, 255]
    assert_same(fed(dotms, rgba, (1, 1, 2, 4), dtype=np.uint8), rgba[None])


@pytest.mark.parametrize(
    ("shape", "layout", "expected"),
    [
        ((1, 2, 5, 3), 0, COLOUR[None]),
        ((1, 3, 2, 5), 1, COLOUR.transpose(2, 0, 1)[None]),
        ((-1, 3, -1, -1), 1, COLOUR.transpose(2, 0, 1)[None]),
        ((-1, -1, -1, -1), 1, COLOUR[None]),
        ((-1, -1, -1, -1), 0, COLOUR.transpose(2, 0, 1)[None]),
        ((2, 5, 3), 1, COLOUR),
        ((2, 2, 5, 3), 1, np.stack([COLOUR, COLOUR])),
    ],
)
def test_the_shape_decides_the_layout_before_the_label(dotms, shape, layout, expected):
    assert_same(fed(dotms, COLOUR, shape, dtype=np.uint8, format=layout), expected)


def test_resizing_is_bilinear(dotms):
    assert fed(dotms, np.uint8([[0, 200]]), (1, 2, 4, 1), dtype=np.uint8)[0, ..., 0].tolist() == [[0, 50, 150, 200]] * 2


def test_mean_and_scale_follow_the_channel_order(dotms):
    options = "--channel-order", "BGR", "--mean", "1,2,3", "--scale", "1/2"
    assert_same(fed(dotms, np.uint8([[[13, 22, 31]]]), (1, 1, 1, 3), *options), [[[[15.0, 10.0, 5.0]]]])


def test_int8_is_centred(dotms):
    assert fed(dotms, np.uint8([[0, 255]]), (1, 1, 2, 1), dtype=np.int8).ravel().tolist() == [-128, 127]


def test_quantize_starts_from_floats(dotms):
    got = fed(dotms, np.uint8([[0, 130, 255]]), (1, 1, 3, 1), "--quantize", dtype=np.uint8, quant=[(0.25, 7)])
    assert got.ravel().tolist() == [0, 0.5, 1]


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "message"),
    [
        ((1, 784), np.float32, [], "not an image with 1, 3 or 4 channels"),
        ((1, 8, 8, 2), np.float32, [], "not an image with 1, 3 or 4 channels"),
        ((1, 8, 8, 1), np.float32, ["--mean", "1,2,3"], "--mean has 3 values, but input 'x' has 1 channel"),
        ((1, 8, 8, 1), np.uint8, ["--mean", "128"], "beyond the range of uint8"),
        ((1, 2**30, 2**30, 3), np.float32, [], "--max-memory"),
    ],
)
def test_unsuitable_inputs(dotms, shape, dtype, options, message):
    dotms.echo(shape, dtype=dtype)
    assert message in dotms.error("run", "echo.ms", "-i", "seven.png", *options)


@pytest.mark.parametrize(("size", "resized", "corner"), [((50, 37), (43, 32), (8, 2)), ((37, 61), (32, 52), (2, 12))])
def test_crop_is_resize_then_centre_crop(dotms, size, resized, corner):
    image = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    left, top = corner
    expected = np.asarray(Image.fromarray(image).resize(resized, Image.Resampling.BILINEAR))[top:, left:][:28, :28]
    cropped = fed(dotms, image, (28, 28, 3), "--fit", "crop", dtype=np.uint8)
    assert np.abs(np.int32(cropped) - expected).max() <= 1


@pytest.mark.parametrize(("options", "fill"), [((), 0), (("--fill", 114), 114)])
def test_letterbox_centres_the_whole_image(dotms, options, fill):
    wide = fed(dotms, COLOUR, (6, 5, 3), "--fit", "letterbox", *options, dtype=np.uint8)
    assert_same(wide, np.pad(COLOUR, ((2, 2), (0, 0), (0, 0)), constant_values=fill))
    tall = fed(dotms, np.full((40, 20), 9, np.uint8), (4, 8, 1), "--fit", "letterbox", *options, dtype=np.uint8)
    assert tall[..., 0].tolist() == [[fill] * 3 + [9, 9] + [fill] * 3] * 4
