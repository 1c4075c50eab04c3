"""Pictures, detections, labels and values from `dotms run`."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dotms import Builder
from support import assert_same

COLOUR = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
CLASSES = np.arange(60).reshape(6, 10) % 7


def echo_of(dotms, array, **fields):
    dotms.echo(array.shape, dtype=array.dtype, **fields)
    np.save("x.npy", array)
    return "run", "echo.ms", "-i", "x.npy"


def pixels_of(path, mode=None):
    with Image.open(path) as image:
        return np.asarray(image.convert(mode) if mode else image)


def drawn(dotms, array, *options, **fields):
    report = dotms.json(*echo_of(dotms, array, **fields), "-o", "y.png", *options)["picture"]
    return pixels_of("y.png"), report


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1, 1), (0, 255)])
@pytest.mark.parametrize("pixels", [COLOUR, COLOUR[..., :1]], ids=["colour", "grey"])
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)], ids=["last", "first"])
@pytest.mark.parametrize("batch", [(), (1,), (2,)])
def test_an_image_output_in_any_layout_and_usual_range(dotms, low, high, pixels, axes, batch):
    values = np.float32(low + pixels / 255 * (high - low)).transpose(axes)
    picture, report = drawn(dotms, np.broadcast_to(values, batch + values.shape))
    assert_same(picture, pixels.squeeze())
    assert report == {"kind": "image", "output": "x", "range": [low, high], "width": 10, "height": 6}


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([-0.05, 0.2, 0.6, 1.05], (), [0, 51, 153, 255]),
        ([2, 3, 6, 7], (), [0, 51, 204, 255]),
        ([np.nan, np.inf, 0.2, 1], (), [0, 255, 51, 255]),
        ([5, 5, 5, 5], (), [255] * 4),
        ([0, 1, 4, 9], ("--range", "5,0"), [255, 204, 51, 0]),
    ],
)
def test_other_ranges(dotms, values, options, expected):
    assert drawn(dotms, np.float32(values).reshape(2, 2), *options)[0].ravel().tolist() == expected


def test_the_range_is_stated(dotms):
    arguments = echo_of(dotms, np.float32([[2, 3], [6, 7]]))
    assert "with 2 as black and 7 as white" in dotms(*arguments, "-o", "y.png").stderr


def test_bytes_quantized_values_and_bgr(dotms):
    assert_same(drawn(dotms, COLOUR, "--channel-order", "bgr")[0], COLOUR[..., ::-1])
    assert_same(drawn(dotms, COLOUR // 4, quant=[(4 / 255, 0)])[0], COLOUR // 4 * 4)


@pytest.mark.parametrize("extension", ["PNG", "jpg", "jpeg", "bmp", "gif", "tif", "tiff", "webp", "ppm", "pgm", "pbm"])
@pytest.mark.parametrize("array", [COLOUR, COLOUR[..., [0, 1, 2, 2]], COLOUR[..., 0], np.int32(CLASSES)])
def test_each_extension_gets_its_format(dotms, extension, array):
    dotms(*echo_of(dotms, array), "-o", f"y.{extension}")
    with Image.open(f"y.{extension}") as image:
        assert (image.format, image.size) == (Image.registered_extensions()[f".{extension.lower()}"], (10, 6))


@pytest.mark.parametrize(
    ("array", "options", "expected"),
    [
        (np.int32(CLASSES)[None], (), CLASSES),
        (np.int32([CLASSES, CLASSES * 0]), (), CLASSES),
        (np.uint8(CLASSES)[None, ..., None], (), CLASSES),
        (CLASSES > 2, (), CLASSES > 2),
        (np.eye(7, dtype="f")[CLASSES].repeat(2, 0)[None, :10] * 9 - 4, (), CLASSES.repeat(2, 0)[:10]),
        (np.eye(21, dtype="f")[CLASSES[:, :6]].transpose(2, 0, 1)[None], (), CLASSES[:, :6]),
        (np.eye(3, dtype="f")[CLASSES % 3][None], (), CLASSES % 3),
        (np.eye(3, dtype="f")[CLASSES % 3][None] * 5, ("--draw", "mask"), CLASSES % 3),
        (np.float32(CLASSES), ("--draw", "mask"), CLASSES),
        (np.float32(CLASSES / 7), ("--draw", "mask"), CLASSES > 3),
        (np.float32(CLASSES - 1.5), ("--draw", "mask"), CLASSES > 1),
    ],
)
def test_a_mask_holds_each_pixels_class(dotms, array, options, expected):
    assert_same(drawn(dotms, array, *options)[0], np.uint8(expected))
    assert len(np.unique(pixels_of("y.png", "RGB").reshape(-1, 3), axis=0)) == len(np.unique(expected))


def test_a_mask_has_a_legend_with_its_colours(dotms):
    Path("names.json").write_text('{"0": "sky", "300": "cat"}')
    arguments = (*echo_of(dotms, np.int32([[300, 300], [0, 300]])), "-o", "y.png", "--labels", "names.json")
    cat, sky = (line.split()[:4] for line in dotms(*arguments).stdout.splitlines()[-2:])
    assert cat == ["300", "cat", f"#{pixels_of('y.png')[0, 0].tobytes().hex()}", "75.0%"]
    assert sky == ["0", "sky", "#000000", "25.0%"]


@pytest.mark.parametrize(("fit", "columns"), [("stretch", (40, 80)), ("crop", (40, 60)), ("letterbox", (40, 80))])
def test_an_overlay_lies_on_what_the_model_saw(dotms, fit, columns):
    g = Builder()
    g.build(g.Cast(g.Greater(g.input("x", (1, 20, 20, 1)), np.float32([0.5])), np.int32([34]))).save("m.ms")
    photo = np.zeros((40, 80), np.uint8)
    photo[:20, 40:] = 255
    Image.fromarray(photo).save("x.png")
    dotms("run", "m.ms", "-i", "x.png", "--fit", fit, "--crop-ratio", 1, "--draw", "overlay", "-o", "y.png")
    expected = np.zeros((40, 80), bool)
    expected[:20, slice(*columns)] = True
    assert_same((pixels_of("y.png") != photo[..., None]).any(axis=2), expected)


@pytest.mark.parametrize("shape", [(1, 10), (1, 128, 1, 1), (1, 2016, 18), (1, 0, 4, 3), ()])
def test_what_is_no_picture_is_refused(dotms, shape):
    assert "no output is an image" in dotms.error(*echo_of(dotms, np.zeros(shape, np.float32)), "-o", "y.png")
    assert not Path("y.png").exists()


@pytest.mark.parametrize(
    "options",
    [("-o", "y.mp3"), ("-o", "y.SVG"), ("--draw", "mask"), ("--values",), ("-o", "y.png", "--range", "1,1")],
)
def test_wrong_usage_writes_nothing(dotms, options):
    dotms.error("run", "digits.ms", "--random", *options, status=2)
    assert not list(Path().glob("y.*"))


@pytest.mark.parametrize("name", ["y", "y.out", "y.png.npz"])
def test_other_names_get_an_archive(dotms, name):
    dotms("run", "xor_v0.ms", "--random", "-o", name)
    with np.load(name) as saved:
        assert list(saved) == ["xor"]


@pytest.fixture
def detector(dotms):
    """On a 40 by 40 input, class 1 lies from x = 10 to 30 and y = 15 to 25, and class 0 scores less."""
    g = Builder()
    image = g.input("image", (1, 40, 40, 3))
    offsets = g.MulFusion(g.ReduceFusion(image, [0, 1, 2, 3]), np.zeros((1, 2, 4), np.float32))
    boxes, classes, scores, count = g.DetectionPostProcess(
        offsets,
        np.float32([[[0, 0, 0.75], [0, 0.25, 0]]]),
        np.float32([[0.5, 0.5, 0.25, 0.5], [0.125, 0.125, 0.25, 0.25]]),
        outputs=4,
        scale=[1, 1, 1, 1],
        nms_iou_threshold=0.5,
        max_detections=5,
        max_classes_per_detection=1,
        num_classes=2,
    )
    g.build(g.Reshape(scores, [-1]), boxes, count, classes).save("m.ms")
    Image.new("RGB", (400, 200), "white").save("x.png")
    return "run", "m.ms", "-i", "x.png"


@pytest.mark.parametrize(
    ("options", "box"),
    [
        ((), [100, 75, 300, 125]),
        (("--fit", "letterbox"), [100, 50, 300, 150]),
        (("--fit", "crop", "--crop-ratio", 1), [150, 75, 250, 125]),
        (("--fit", "crop", "--crop-ratio", 0.8), [160, 80, 240, 120]),
    ],
)
def test_boxes_are_in_the_images_own_pixels(dotms, detector, options, box):
    (found,) = dotms.json(*detector, *options, "--min-score", 0.5, "-o", "y.png")["detections"]
    assert found["box"] == {"left": 0.25, "top": 0.375, "right": 0.75, "bottom": 0.625}
    assert list(found["pixels"].values()) == pytest.approx(box)
    left, top, right, bottom = box
    ink = (pixels_of("y.png") != 255).any(axis=2)
    assert ink.shape == (200, 400)
    assert np.flatnonzero(ink[(top + bottom) // 2])[[0, -1]].tolist() == [left, right - 1]
    assert np.flatnonzero(ink[:, left])[-1] == bottom - 1


@pytest.mark.parametrize("text", ["cat\ndog", "???\ncat\ndog"])
def test_detections_are_printed_with_labels(dotms, detector, text):
    Path("labels.txt").write_text(text)
    assert dotms(*detector, "--labels", "labels.txt").stdout.splitlines()[-4:] == [
        "2 detections, with boxes in the image's pixels",
        "class  label   score  left  top  right  bottom",
        "    1  dog    0.7500   100   75    300     125",
        "    0  cat    0.2500     0    0    100      50",
    ]


def test_detections_without_an_image_file_or_with_wrong_labels(dotms, detector):
    assert "0.7500  0.250  0.375  0.750   0.625" in dotms("run", "m.ms", "--random", "-o", "y.png").stdout
    assert pixels_of("y.png").shape == (40, 40, 3)
    assert dotms(*detector, "--min-score", 0.9).stdout.endswith("No detections\n")
    assert "10 labels, but the model has 2 classes" in dotms.error(*detector, "--labels", "digit_names.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "document",
    [
        ["cat", "crème", "owl"],
        {"2": "owl", "0": "cat", "1": "crème"},
        {"owl": 2, "cat": 0, "crème": 1},
        {"model_type": "vit", "id2label": {"0": "cat", "1": "crème", "2": "owl"}},
        {"0": ["n01", "cat"], "1": ["n02", "crème"], "2": ["n03", "owl"]},
        [["n01", "cat"], ["n02", "crème"], ["n03", "owl"]],
    ],
)
def test_json_labels(dotms, document, encoding):
    Path("names.json").write_text(json.dumps(document, ensure_ascii=False), encoding)
    (output,) = dotms.json(*echo_of(dotms, np.float32([[2, 3, 1]])), "--labels", "names.json")["outputs"]
    assert [best["label"] for best in output["top"][0]] == ["crème", "cat", "owl"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('["a", ', "not valid JSON"),
        ("{}", "no labels"),
        ("[1, 2]", "neither a name"),
        ('{"a": "b"}', "must hold a list"),
        ('{"a": 0, "b": 0}', "several names"),
        ('{"1": "a", "10": "b"}', "for classes 1 to 10, but the model has 10 classes"),
    ],
)
def test_unsuitable_json_labels(dotms, text, message):
    Path("names.json").write_text(text)
    assert message in dotms.error("run", "digits.ms", "--random", "--labels", "names.json")


def test_json_can_give_every_value(dotms):
    arguments = echo_of(dotms, np.float32([[1, 2, 3, 4], [5, 6, np.nan, 8]]))
    assert dotms.json(*arguments, "--values")["outputs"][0]["values"] == [[1, 2, 3, 4], [5, 6, None, 8]]
    dotms.echo((1, 2), dtype=object)
    Path("x.txt").write_text("a\nb")
    assert dotms.json("run", "echo.ms", "-i", "x.txt", "--values")["outputs"][0]["values"] == [["a", "b"]]
