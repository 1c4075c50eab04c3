import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from support import Builder
from support.platforms import IS_WINDOWS

MODEL = "--modelFile=sum.ms"
CHECK = (MODEL, "--inputShape=b:1,2;a:0:2,2", "--inDataFile=a.bin,b.bin,", "--benchmarkDataFile=sum.out")


@pytest.fixture(autouse=True)
def files(dotms, monkeypatch):
    monkeypatch.delenv("MINDSPORE_DUMP_CONFIG", raising=False)
    g = Builder()
    total = g.AddFusion(g.input("a:0", (-1, 2)), g.input("b", (1, 2)), name="../add")
    Path("sum.ms").write_bytes(g.build(g.MulFusion(total, np.float32([2]), name="twice")))
    np.float32([1, 2, 3, 4]).tofile("a.bin")
    np.float32([10, 20]).tofile("b.bin")
    Path("sum.out").write_text("twice 2 2 2\n22 44 26 48\n")


def test_timing_lines(dotms):
    result = dotms("benchmark", "--modelFile=./digits.ms", "--inputShapes=1,8,8,1", "--numThreads=1", "--no-enableFp16")
    time = r"\d+\.\d+ ms"
    assert re.fullmatch(
        f"PrepareTime = {time}\n"
        f"Model = digits.ms, NumThreads = 1, MinRunTime = {time}, MaxRuntime = {time}, AvgRunTime = {time}\n"
        "Run Benchmark digits.ms Success.\n",
        result.stdout,
    )
    assert not result.stderr


def test_profile_tables(dotms):
    text = dotms("benchmark", "--modelFile=xor_v0.ms", "--inputShapes=4,2", "--timeProfiling", "--loopCount=7").stdout
    tables = [[line.split("\t") for line in part.splitlines() if "\t" in line] for part in text.split("\n\n")[:2]]
    for title, (header, *rows) in zip(["opName", "opType"], tables, strict=True):
        assert header == [title, "avg(ms)", "percent", "calledTimes", "opTotalTime"]
        assert rows == sorted(rows)
        assert sum(float(row[2]) for row in rows) == pytest.approx(1, abs=1e-4)
        for _, average, _, calls, total in rows:
            assert int(calls) % 7 == 0
            assert float(total) == pytest.approx(7 * float(average), abs=1e-5)


def test_accuracy_lines(dotms):
    assert dotms("benchmark", *CHECK).stdout.splitlines()[1:] == [
        "Data of node twice : 22 44 26 48",
        "Mean bias of node/tensor twice : 0%",
        "Mean bias of all nodes/tensors: 0%",
        "Run Benchmark sum.ms Success.",
    ]


def test_thresholds(dotms):
    Path("sum.out").write_text("twice 2 2 2\n20 44 26 48\n")
    failed = dotms("benchmark", *CHECK, status=255)
    assert failed.stdout.endswith("Mean bias of all nodes/tensors: 10%\n")
    assert "above the threshold of 0.5%" in failed.stderr
    dotms("benchmark", *CHECK, "--accuracyThreshold=11", "--cosineDistanceThreshold=0.999")
    dotms("benchmark", *CHECK, "--accuracyThreshold=11", "--cosineDistanceThreshold=0.9999", status=255)
    assert dotms.json("benchmark", *CHECK, status=255)["accuracy"]["bias"] == pytest.approx(10)


def test_names_of_release_1_0_and_flags_without_effect(dotms):
    Path("b.bin").rename("b b.bin")
    old = ["--modelPath=sum.ms", "--inDataPath=a.bin,b b.bin", "--calibDataPath=sum.out", "--fp16Priority=true"]
    result = dotms("benchmark", *old, "--inputShapes=2,2:1,2", "--inputShape=", "--device=GPU")
    assert result.stderr == "Note: --device has no effect in dotms.\nNote: --enableFp16 has no effect in dotms.\n"


def test_strings_are_compared_exactly(dotms):
    dotms.echo((1,), dtype=object)
    Path("x.bin").write_text("two words")
    for text, status in ("two words", 0), ("two birds", 255):
        Path("x.out").write_text(f"x 1 1\n{text}\n", encoding="utf-8")
        dotms("benchmark", "--modelFile=echo.ms", "--inDataFile=x.bin", "--benchmarkDataFile=x.out", status=status)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--modelFile=MODEL.ms"),
        (["sum.ms"], "is not a flag"),
        (["--modelFile", "sum.ms"], "needs a value"),
        ([MODEL, "--loops=1"], "no flag --loops"),
        ([MODEL, "--modelPath=sum.ms"], "given twice"),
        ([MODEL, "--loopCount=0"], "at least 1"),
        ([MODEL, "--enableFp16=yes"], "true, false"),
        ([MODEL, "--accuracyThreshold=nan"], "NaN"),
        (["--modelFile=missing.ms"], "missing.ms"),
        ([MODEL], "'a:0' is float32[-1, 2]; give it a shape"),
        ([MODEL, "--inputShape=b:1,2"], "needs a shape"),
        ([MODEL, "--inputShape=b:1,2;c:1,2"], "no input 'c'"),
        ([MODEL, "--inputShape=1,2"], "name each input"),
        ([MODEL, "--inputShapes=99999999999,2:1,2"], "max_memory"),
        ([*CHECK[:2], "--inDataFile=a.bin"], "1 file(s)"),
        ([*CHECK[:2], "--inDataFile=b.bin a.bin"], "b.bin: it has 8 bytes, but input 'a:0' is float32[2, 2]"),
        ([*CHECK[:3], "--benchmarkDataFile=missing.out"], "missing.out: No such file"),
        (["--modelFile=digits.ms", "--inputShapes=1,8,8,1", CHECK[3]], "sum.out: it has the outputs ['twice']"),
    ],
)
def test_every_failure_is_255(dotms, arguments, message):
    assert message in dotms.error("benchmark", *arguments, status=255)


def test_help(dotms):
    assert "--benchmarkDataFile" in dotms("benchmark", "--help").stdout


@pytest.fixture
def dumps(dotms, monkeypatch):
    def run(*arguments, status=0, **settings):
        Path("dump.json").write_text(json.dumps({"common_dump_settings": {"path": "dumps"} | settings}))
        monkeypatch.setenv("MINDSPORE_DUMP_CONFIG", "dump.json")
        dotms("benchmark", *arguments, status=status)
        return {path.relative_to("dumps").as_posix(): path.read_bytes() for path in Path("dumps").glob("*/*")}

    return run


def test_dumps(dumps):
    assert {name: np.frombuffer(data, np.float32).tolist() for name, data in dumps(*CHECK, dump_mode=0).items()} == {
        "default/...add_input_0_shape_2_2_Float32_NHWC.bin": [1, 2, 3, 4],
        "default/...add_input_1_shape_1_2_Float32_NHWC.bin": [10, 20],
        "default/...add_output_0_shape_2_2_Float32_NHWC.bin": [11, 22, 13, 24],
        "default/twice_input_0_shape_2_2_Float32_NHWC.bin": [11, 22, 13, 24],
        "default/twice_input_1_shape_1_Float32_NHWC.bin": [2],
        "default/twice_output_0_shape_2_2_Float32_NHWC.bin": [22, 44, 26, 48],
    }


def test_every_tensor_gets_a_legal_file_of_its_own(dotms, dumps):
    g = Builder()
    x = g.input("x", (1,))
    for name in ["add:0", "aux/add", "a/b", "a.b", "sum", "SUM"]:
        x = g.AddFusion(x, np.float32([1]), name=name)
    Path("chain.ms").write_bytes(g.build(x))
    np.float32([0]).tofile("x.bin")
    files = dumps("--modelFile=chain.ms", "--inDataFile=x.bin", dump_mode=0)
    stems = [*(["add%3A0", "aux%2Eadd"] if IS_WINDOWS else ["add:0", "aux.add"]), "a.b", "a.b~2", "sum"]
    stems.append("SUM" if sys.platform == "linux" else "SUM~2")
    saved = [files[f"default/{stem}_output_0_shape_1_Float32_NHWC.bin"] for stem in stems]
    assert np.frombuffer(b"".join(saved), np.float32).tolist() == [1, 2, 3, 4, 5, 6]
    report = dotms("diff", "chain.ms", "dumps/default", "--json").stdout
    assert "add:0" in report
    assert "aux/add" in report


def test_dump_settings(dumps):
    assert not dumps(*CHECK, status=255)
    assert not dumps(*CHECK, dump_mode=1, kernels=["thrice"], status=255)
    assert not dumps(*CHECK[:2], "--timeProfiling", dump_mode=0)
    chosen = dumps(*CHECK, dump_mode=1, kernels=["twice"], input_output=2, net_name="net")
    assert list(chosen) == ["net/twice_output_0_shape_2_2_Float32_NHWC.bin"]


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("float32", 0.1, 1), ("int32", 0, 1), ("int8", -127, 127), ("uint8", 0, 254), ("uint16", 0x0100, 0xFFFE)],
)
def test_random_inputs(dumps, dtype, low, high):
    g = Builder()
    Path("flat.ms").write_bytes(g.build(g.Reshape(g.input("x", (50, 100), dtype), [-1])))
    first, second = (dumps("--modelFile=flat.ms", dump_mode=0, input_output=2) for _ in range(2))
    assert first == second
    values = np.frombuffer(*first.values(), dtype)
    assert (values.min(), values.max()) == pytest.approx((low, high), abs=0.01)
