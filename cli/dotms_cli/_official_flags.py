"""The flags of the official benchmark program, in its own syntax."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dotms


class Flag(NamedTuple):
    parse: Callable[[str], Any]
    default: Any = None
    help: str = ""
    """Empty for a flag that has no effect here, unless it has its `default`, which is what dotms does anyway."""


def _boolean(text: str) -> bool:
    return _choice("true", "false", "1", "0")(text or "true") in ("true", "1")


def _data_type(text: str) -> str:
    return _choice("FLOAT", "INT32", "INT8", "UINT8")(text or "FLOAT")


def _choice(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in choices:
            raise ValueError(f"{text!r} is not one of {', '.join(choices)}")
        return text

    return parse


def _at_least(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"-?\d{1,18}", text) or int(text) < least:
            raise ValueError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return parse


def _files(text: str) -> list[str]:
    """White space separates too, but not within the name of a file that exists."""
    return [path for part in text.split(",") for path in ([part] if os.path.isfile(part) else part.split())]


def _shape(text: str) -> list[int]:
    return [_at_least(0)(size.strip()) for size in text.split(",") if size]


def _shapes_in_order(text: str) -> list[list[int]]:
    return [_shape(part) for part in text.split(":") if part]


def _shapes_by_name(text: str) -> dict[str, list[int]]:
    parts = [part.strip().rpartition(":") for part in text.split(";") if part.strip()]
    shapes = {name: _shape(sizes) for name, colon, sizes in parts if colon}
    if len(shapes) != len(parts):
        raise ValueError(f"{text!r} does not name each input once, as 'a:1,32,32,3;b:1,4' does")
    return shapes


FLAGS = {
    "modelFile": Flag(str, "", "The .ms file. Required."),
    "modelType": Flag(_choice("MindIR", "MindIR_Lite"), "MindIR", "MindIR or MindIR_Lite; either reads a .ms file."),
    "inDataFile": Flag(_files, (), "Raw input files in the model's order, with commas between.  [default: random]"),
    "inputShape": Flag(_shapes_by_name, None, "Every input's shape by name, as in 'a:1,32,32,3;b:1,4'."),
    "inputShapes": Flag(_shapes_in_order, None, "The same in order, as in 1,32,32,3:1,4."),
    "benchmarkDataFile": Flag(str, "", "A .out file of expected outputs: check accuracy instead of timing."),
    "accuracyThreshold": Flag(float, 0.5, "The largest mean bias, in percent.  [default: 0.5]"),
    "cosineDistanceThreshold": Flag(float, -1.1, "The smallest mean cosine similarity; off below -1, the default."),
    "loopCount": Flag(_at_least(1), 10, "Timed runs.  [default: 10]"),
    "warmUpLoopCount": Flag(int, 3, "Untimed runs before them.  [default: 3]"),
    "numThreads": Flag(_at_least(1), 2, "[default: 2]"),
    "timeProfiling": Flag(_boolean, False, "Print the time per node and per operator."),
    "decryptKey": Flag(str, "", "The key of an encrypted model, in hexadecimal."),
    "json": Flag(_boolean, False, "Print the result as JSON instead."),
    "benchmarkDataType": Flag(_data_type, "FLOAT"),
    "device": Flag(_choice("CPU", "GPU", "NPU", "Ascend", "Ascend310", "Ascend310P", "Ascend710"), "CPU"),
    "cpuBindMode": Flag(_at_least(-1), 0),
    "interOpParallelNum": Flag(int, 1),
    "perfEvent": Flag(_choice("CYCLE", "CACHE", "STALL")),
    "provider": Flag(str, "litert"),
    **dict.fromkeys(
        ["enableFp16", "enableParallel", "enableParallelPredict", "enableSharedThreadPool", "enableGLTexture"],
        Flag(_boolean, False),
    ),
    "perfProfiling": Flag(_boolean, False),
    **dict.fromkeys(["parallelNum", "parallelTaskNum", "workersNum", "deviceId", "rankId"], Flag(int)),
    **dict.fromkeys(["threadNumLimitPerWorker", "threadNumRemainingPerWorker", "cpuCoreList"], Flag(str, "")),
    **dict.fromkeys(["configFile", "delegateMode", "GroupInfoFile", "cryptoLibPath"], Flag(str, "")),
}
_NAMES_IN_1_0 = {
    "modelPath": "modelFile",
    "inDataPath": "inDataFile",
    "calibDataPath": "benchmarkDataFile",
    "calibDataType": "benchmarkDataType",
    "fp16Priority": "enableFp16",
}


def parse_flags(arguments: Sequence[str]) -> dict[str, Any]:
    """Every flag's value, under its present name."""
    try:
        return _parse(arguments)
    except dotms.InputError as error:  # It may quote a mistyped --decryptKey.
        raise dotms.InputError(re.sub(r"[0-9a-fA-F]{24,}", "...", str(error))) from None


def _parse(arguments: Sequence[str]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for argument in arguments:
        name, text = _name_and_text(argument)
        if name in given:
            raise dotms.InputError(f"--{name} is given twice")
        try:
            given[name] = FLAGS[name].parse(text)
        except ValueError as error:
            raise dotms.InputError(f"--{name}: {error}") from None
    if not given.get("modelFile"):
        raise dotms.InputError("give the model with --modelFile=MODEL.ms")
    return {name: flag.default for name, flag in FLAGS.items()} | given


def _name_and_text(argument: str) -> tuple[str, str]:
    if not argument.startswith("--"):
        raise dotms.InputError(f"{argument.partition('=')[0]!r} is not a flag; this command takes only --name=value")
    spelling, equals, text = argument[2:].partition("=")
    bare = spelling if equals else spelling.removeprefix("no-")
    name = _NAMES_IN_1_0.get(bare, bare)
    if name not in FLAGS:
        raise dotms.InputError(f"there is no flag --{spelling}; --help lists them")
    if equals:
        return name, text
    if FLAGS[name].parse is not _boolean:
        raise dotms.InputError(f"--{bare} needs a value, as in --{bare}=VALUE")
    return name, "true" if bare == spelling else "false"
