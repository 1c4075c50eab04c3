import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from dotms import benchmark
from support import Builder
from support.files import encrypted
from support.platforms import IS_WINDOWS

KEY = "0f1e2d3c4b5a69788796a5b4c3d2e1f0"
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
    settings, prepare, rest = result.stdout.partition("PrepareTime")
    given = {"ModelPath": "./digits.ms", "LoopCount": "10", "NumThreads": "1", "Fp16Priority": "0", "InDataPath": ""}
    assert given.items() <= dict(line.split(" = ") for line in settings.splitlines()).items()
    assert re.fullmatch(
        f"PrepareTime = {time}\n"
        f"Model = digits.ms, NumThreads = 1, MinRunTime = {time}, MaxRuntime = {time}, AvgRunTime = {time}\n"
        "Run Benchmark digits.ms Success.\n",
        prepare + rest,
    )
    assert not result.stderr


def test_profile_tables(dotms):
    text = dotms("benchmark", "--modelFile=xor_v0.ms", "--inputShapes=4,2", "--timeProfiling", "--loopCount=7").stdout
    assert re.findall(r"^-{73}\n(\w+)", text, re.MULTILINE) == ["opName", "opType"]
    tables = [[line.split("\t") for line in part.splitlines() if "\t" in line] for part in text.split("\n\n")[:2]]
    for title, (header, *rows) in zip(["opName", "opType"], tables, strict=True):
        assert header == [title, "avg(ms)", "percent", "calledTimes", "opTotalTime"]
        assert rows == sorted(rows)
        assert sum(float(row[2]) for row in rows) == pytest.approx(1, abs=1e-4)
        for _, average, _, calls, total in rows:
            assert int(calls) % 7 == 0
            assert float(total) == pytest.approx(7 * float(average), abs=1e-5)


def test_accuracy_lines(dotms):
    assert dotms("benchmark", *CHECK).stdout.splitlines()[-4:] == [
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
    assert failed.stderr.startswith("Mean bias of all nodes/tensors is too big: 10%\n")
    assert failed.stderr.endswith("\nRun Benchmark sum.ms Failed : -1\n")
    passed = dotms("benchmark", *CHECK, "--accuracyThreshold=11", "--cosineDistanceThreshold=0.999")
    assert "Mean cosine distance of node/tensor twice : 99.9657%\n" in passed.stdout  # 5356 / sqrt(5400 * 5316)
    dotms("benchmark", *CHECK, "--accuracyThreshold=11", "--cosineDistanceThreshold=0.9999", status=255)
    assert dotms.json("benchmark", *CHECK, status=255)["accuracy"]["bias"] == pytest.approx(10)


def test_names_of_release_1_0_and_flags_without_effect(dotms):
    Path("b.bin").rename("b b.bin")
    old = ["--modelPath=sum.ms", "--inDataPath=a.bin,b b.bin", "--calibDataPath=sum.out", "--fp16Priority=true"]
    result = dotms("benchmark", *old, "--inputShapes=2,2:1,2", "--inputShape=", "--device=GPU")
    assert result.stderr == "Note: --device has no effect in dotms.\nNote: --enableFp16 has no effect in dotms.\n"


def test_empty_flags_and_a_negative_warm_up(dotms):
    result = dotms("benchmark", *CHECK[:2], "--benchmarkDataType=", "--timeProfiling=", "--warmUpLoopCount=-1")
    assert "opName" in result.stdout
    assert not result.stderr


def test_an_encrypted_model(dotms):
    Path("sum.ms").write_bytes(encrypted(Path("sum.ms").read_bytes(), bytes.fromhex(KEY)))
    result = dotms("benchmark", *CHECK, f"--decryptKey={KEY}")
    assert not result.stderr
    assert KEY not in result.output
    assert "encrypted" in dotms("benchmark", *CHECK, status=255).stderr
    for wrong in KEY.replace("0", "1"), KEY + "x":
        assert wrong[:8] not in dotms("benchmark", *CHECK, f"--decryptKey={wrong}", status=255).output


@pytest.mark.parametrize("typed", ["-decryptKey={}", "--decryptKey:{}", "--decryptKey= {}", "--loopCount={}"])
def test_a_mistyped_flag_does_not_show_the_key(dotms, typed):
    assert KEY[:8] not in dotms.error("benchmark", MODEL, *typed.format(KEY).split(), status=255)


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
    result = dotms("benchmark", *arguments, status=255)
    assert message in result.stderr
    assert "PrepareTime" not in result.stdout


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


def test_dump_settings(dotms, dumps):
    assert not dumps(*CHECK, dump_mode=0, kernels=["twice"], status=255)
    assert not dumps(*CHECK, status=255)
    assert not dumps(*CHECK, dump_mode=1, kernels=["thrice"], status=255)
    assert not dumps(*CHECK[:2], "--timeProfiling", dump_mode=0)
    chosen = dumps(*CHECK, dump_mode=1, kernels=["twice"], input_output=2, net_name="net")
    assert list(chosen) == ["net/twice_output_0_shape_2_2_Float32_NHWC.bin"]
    assert f"\nDumped file is saved to : {Path('dumps/net')}\nRun Benchmark" in dotms("benchmark", *CHECK).stdout


def test_a_format_without_an_official_name_is_left_out(dumps):
    g = Builder()
    Path("m.ms").write_bytes(g.build(g.Abs(g.input("x", (1, 2, 3), format=16), name="abs")))  # NWC
    assert list(dumps("--modelFile=m.ms", dump_mode=0, input_output=1)) == [
        "default/abs_input_0_shape_1_2_3_Float32.bin"
    ]


def test_random_inputs_are_the_official_ones(dotms):
    drawn = {  # By GCC 12's distributions, in this order, from one std::mt19937.
        "float32": [0.833251297, 0.221929312, 0.91521275],
        "int32": [1, 0, 1, 1, 0, 1],
        "int8": [-49, -103, 12],
        "float64": [0.26954377844246302, 0.99359317172602601],
        "uint8": [244, 254, 246],
        "int64": [1, 0, 1, 1, 1, 1],
    }
    g = Builder()
    Path("m.ms").write_bytes(g.build(*(g.input(dtype, (len(values),), dtype) for dtype, values in drawn.items())))
    Path("m.out").write_text("".join(f"{name} 1 {len(v)}\n{'0 ' * len(v)}\n" for name, v in drawn.items()))
    for output in benchmark("m.ms", expected_file="m.out").accuracy.outputs:
        np.testing.assert_array_equal(output.values, np.array(drawn[output.name], output.name), strict=True)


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
