from pathlib import Path

import numpy as np

from support import Builder


def test_table(dotms):
    assert dotms("shapes", "digits.ms").stdout.splitlines() == [
        "input  type                     layout",
        "image  float32[batch, 8, 8, 1]  NHWC",
        "",
        "operator        type                      node",
        "Conv2DFusion    float32[batch, 8, 8, 16]  convolution",
        "MaxPoolFusion   float32[batch, 4, 4, 16]  pooling",
        "Reshape         float32[batch, 256]       features",
        "FullConnection  float32[batch, 10]        logits",
        "Softmax         float32[batch, 10]        probabilities",
        "",
        "output         type",
        "probabilities  float32[batch, 10]",
    ]
    assert "\x1b[" in dotms("shapes", "digits.ms", color=True).stdout


def test_json_with_a_given_shape(dotms):
    document = dotms.json("shapes", "digits.ms", "--shape", "image=5,8,8,1")
    outputs = [{"name": "probabilities", "dtype": "float32", "shape": [5, 10]}]
    assert document["nodes"][-1] == {"name": "probabilities", "op": "Softmax", "subgraph": 0, "outputs": outputs}
    assert (document["inputs"][0]["shape"], document["outputs"]) == ([5, 8, 8, 1], outputs)


def test_lists(dotms):
    assert "list(3) of float32[2]" in dotms("shapes", "replace_row.ms").stdout
    rows = dotms.json("shapes", "replace_row.ms")["nodes"][0]["outputs"]
    assert rows == [{"name": "rows", "dtype": "float32", "shape": [2], "kind": "list", "length": 3}]


def test_subgraphs(dotms):
    g = Builder()
    body = g.declare_subgraph()
    result = g.Call(g.PartialFusion(g.input("x", (2, 3)), sub_graph_index=body), is_tail_call=False)
    with g.define(body, 1) as (x,):
        g.returns(g.Transpose(x, [1, 0], name="inner"))
    Path("m.ms").write_bytes(g.build(result))
    assert "float32[3, 2]  inner" in dotms("shapes", "m.ms").stdout.partition("subgraph 1\n")[2]


def test_quantization(dotms):
    dotms.echo((2,), dtype=np.int8, quant=[(0.5, -3)])
    assert "int8[2]  scale 0.5, zero point -3" in dotms("shapes", "echo.ms").stdout
    assert dotms.json("shapes", "echo.ms")["inputs"][0]["quantization"] == {"scale": 0.5, "zero_point": -3}


def test_a_failure_comes_after_all_that_was_inferred(dotms):
    g = Builder()
    good = g.Transpose(g.input("x", (2, 3)), [1, 0], name="good")
    Path("m.ms").write_bytes(g.build(g.AddFusion(good, np.zeros(5, np.float32), name="bad")))
    result = dotms("shapes", "m.ms", status=1)
    assert result.stdout.endswith("float32[3, 2]  good\n")
    assert "'bad' (AddFusion) with inputs float32[3, 2], float32[5]" in result.stderr
    document = dotms.json("shapes", "m.ms", status=1)
    assert [node["name"] for node in document["nodes"]] == ["good"]
    assert "'bad'" in document["error"]


def test_names_are_escaped_and_aligned(dotms):
    dotms.echo((1,), (1,), (1,), names=["输入输入", "e\u0301", "\x1b[2J\n"])
    assert dotms("shapes", "echo.ms").stdout.splitlines()[1:4] == [
        "输入输入   float32[1]",
        "e\u0301          float32[1]",
        "\\x1b[2J\\n  float32[1]",
    ]
