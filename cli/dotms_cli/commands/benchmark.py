"""`dotms benchmark`. Scripts parse its lines, so they keep the official program's wording and spelling."""

import dataclasses
import os
import statistics
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

import dotms
from dotms_cli._json import print_json
from dotms_cli._official_flags import FLAGS, parse_flags
from dotms_cli._terminal import explain, printable, tell

_FAILURE = 255
_VALUES_SHOWN = 50
_RULE = "-" * 73
_SETTINGS = {
    "ModelPath": "modelFile",
    "ModelType": "modelType",
    "InDataPath": "inDataFile",
    "GroupInfoFile": "GroupInfoFile",
    "ConfigFilePath": "configFile",
    "LoopCount": "loopCount",
    "DeviceType": "device",
    "AccuracyThreshold": "accuracyThreshold",
    "CosineDistanceThreshold": "cosineDistanceThreshold",
    "WarmUpLoopCount": "warmUpLoopCount",
    "NumThreads": "numThreads",
    "InterOpParallelNum": "interOpParallelNum",
    "Fp16Priority": "enableFp16",
    "EnableParallel": "enableParallel",
    "calibDataPath": "benchmarkDataFile",
    "EnableGLTexture": "enableGLTexture",
}


class _OwnSyntax(click.Command):
    """Click's parser only finds --help, and passes the rest on."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Flags"):
            formatter.write_dl([(f"--{name}", flag.help) for name, flag in FLAGS.items() if flag.help])
        with formatter.section("Accepted, with no effect"):
            formatter.write_text(", ".join(name for name, flag in FLAGS.items() if not flag.help))


@click.command(cls=_OwnSyntax, options_metavar="", context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="--modelFile=MODEL [--name=value]...")
def benchmark(arguments: tuple[str, ...]) -> None:
    """Stand in for the official benchmark program.

    The exit status is 0 on success, and 255 on any failure.
    """
    model = None
    try:
        flags = parse_flags(arguments)
        model = Path(flags["modelFile"]).name
        failure = _run(model, flags)
    except BrokenPipeError:
        sys.exit(_FAILURE)  # The reader has had enough, so no message.
    except (dotms.Error, OSError, MemoryError) as error:
        failure = explain(error)
    if failure:
        for line in f"Error: {failure}".split("\n"):
            tell(line)
        if model is not None:
            tell(f"Run Benchmark {model} Failed : -1")  # The official status of a general error.
        sys.exit(_FAILURE)


def _run(model: str, flags: dict[str, Any]) -> str | None:
    """Why the accuracy check failed, if it did."""
    for name, flag in FLAGS.items():
        if not flag.help and flags[name] != flag.default:
            tell(f"Note: --{name} has no effect in dotms.")
    dump_config = os.environ.get("MINDSPORE_DUMP_CONFIG") or None
    if dump_config and flags["timeProfiling"]:
        tell("Note: MINDSPORE_DUMP_CONFIG has no effect with --timeProfiling.")
        dump_config = None
    least_cosine = None if flags["cosineDistanceThreshold"] < -1 else flags["cosineDistanceThreshold"]
    if not flags["json"]:
        _print_settings(flags)
    start = time.perf_counter()
    loaded = dotms.load(flags["modelFile"], key=flags["decryptKey"] or None)
    load_time = time.perf_counter() - start
    result = dotms.benchmark(
        loaded,
        flags["inDataFile"],
        shapes=flags["inputShape"] or flags["inputShapes"],
        expected_file=flags["benchmarkDataFile"] or None,
        accuracy_threshold=flags["accuracyThreshold"],
        cosine_threshold=least_cosine,
        loops=flags["loopCount"],
        warm_up_loops=max(flags["warmUpLoopCount"], 0),
        threads=flags["numThreads"],
        profile=flags["timeProfiling"],
        dump_config=dump_config,
    )
    result = dataclasses.replace(result, prepare_time=load_time + result.prepare_time)
    failure = result.accuracy.failure if result.accuracy else None
    if flags["json"]:
        print_json(dataclasses.asdict(result, dict_factory=lambda pairs: {k: v for k, v in pairs if k != "values"}))
        return failure

    _say(f"PrepareTime = {1000 * result.prepare_time:.3f} ms")
    if result.accuracy:
        _print_accuracy(result.accuracy, flags["accuracyThreshold"], least_cosine)
    else:
        if flags["timeProfiling"]:
            _print_profile("opName", ((n.name, n.calls, n.seconds) for n in result.profile), flags["loopCount"])
            _print_profile("opType", ((n.op, n.calls, n.seconds) for n in result.profile), flags["loopCount"])
        times = [1000 * seconds for seconds in result.run_times]
        _say(
            f"Model = {model}, NumThreads = {flags['numThreads']}, MinRunTime = {min(times):f} ms, "
            f"MaxRuntime = {max(times):f} ms, AvgRunTime = {statistics.fmean(times):f} ms"
        )
    if result.dump_folder:
        _say(f"Dumped file is saved to : {result.dump_folder}")
    if not failure:
        _say(f"Run Benchmark {model} Success.")
    return failure


def _print_settings(flags: dict[str, Any]) -> None:
    for title, name in _SETTINGS.items():
        value = flags[name]
        if isinstance(value, list | tuple):
            value = ",".join(value)
        elif isinstance(value, bool | float):
            value = f"{value:g}"
        _say(f"{title} = {value}")
    _say("InDataType = bin")
    _say("cpuBindMode = NO_BIND")
    _say(f"CalibDataType = {flags['benchmarkDataType']}")


def _print_accuracy(accuracy: "dotms.Accuracy", most_bias: float, least_cosine: float | None) -> None:
    for output in accuracy.outputs:
        values = output.values.flat[:_VALUES_SHOWN].tolist()
        texts = (f"{value:g}" if isinstance(value, int | float) else repr(value) for value in values)
        _say(f"Data of node {output.name} : {' '.join(texts)}")
        if output.bias is not None:
            _say(f"Mean bias of node/tensor {output.name} : {output.bias:g}%")
    if accuracy.bias is None or accuracy.cosine is None:
        return
    _say(f"Mean bias of all nodes/tensors: {accuracy.bias:g}%")
    if accuracy.bias > most_bias:
        tell(f"Mean bias of all nodes/tensors is too big: {accuracy.bias:g}%")
    elif least_cosine is not None:
        for output in accuracy.outputs:
            if output.cosine is not None:
                _say(f"Mean cosine distance of node/tensor {output.name} : {100 * output.cosine:g}%")
        _say(f"Cosine distance of all nodes/tensors: {accuracy.cosine:.15g}")
        if accuracy.cosine < least_cosine:
            tell(f"Mean cosine distance of all nodes/tensors is too small: {accuracy.cosine:g}")


def _print_profile(title: str, entries: Iterable[tuple[str, int, float]], loops: int) -> None:
    calls: Counter[str] = Counter()
    times: dict[str, float] = defaultdict(float)
    for name, count, seconds in entries:
        calls[name] += count
        times[name] += 1000 * seconds
    total = sum(times.values()) or 1
    rows: list[Sequence[str]] = [(title, "avg(ms)", "percent", "calledTimes", "opTotalTime")]
    for name, spent in sorted(times.items()):
        rows.append((printable(name), f"{spent / loops:f}", f"{spent / total:f}", str(calls[name]), f"{spent:f}"))
    widths = [max(map(len, column)) if sys.stdout.isatty() else 0 for column in zip(*rows, strict=True)]
    _say(_RULE)
    click.echo("".join("\t".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows))


def _say(line: str) -> None:
    click.echo(printable(line))
