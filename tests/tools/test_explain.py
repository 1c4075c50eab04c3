import pytest

import dotms
from support.layers import activate, convolve
from support.trial import Trial


def sections(text):
    return {part.split("\n")[0].split(" '")[0]: part for part in text.split("\n\n")}


def test_it_shows_what_was_fused_and_the_program():
    g = Trial()
    y = activate(g, convolve(g, g.input("x", (-1, 5, 5, 4)), 4, 8), "RELU")
    found = sections(dotms.explain(g.build(y), {"x": (2, 5, 5, 4)}))
    assert "%1: float32[2, 5, 5, 8] = Fused[op=Conv2DFusion" in found["Simplified subgraph"]
    assert "Gemm  Conv2DFusion_0" in found["Program"]
    assert "rows=50 columns=8 depth=4" in found["Program"]
    assert "Not fused" not in found


def test_it_says_why_a_fusion_did_not_apply():
    g = Trial()
    hidden = convolve(g, g.input("x", (1, 5, 5, 4)), 4, 8)
    text = dotms.explain(g.build(g.Activation(hidden, activation_type=1, name="relu"), hidden))
    assert "relu: not fused into the layer before it, which has another reader" in sections(text)["Not fused"]


def test_it_names_numpy_nodes_and_where_planning_stops():
    g = Trial()
    reversed_ = g.ReverseSequence(g.input("x", (3, 2)), [1, 2], seq_dim=0, batch_dim=1, name="flip")
    program = sections(dotms.explain(g.build(g.Reshape(reversed_, g.input("shape", (2,), "int32"), name="bend"))))[
        "Program"
    ]
    assert "NumPy  flip" in program
    assert "from bend (Reshape) on" in program


def test_open_sizes_must_be_given():
    g = Trial()
    with pytest.raises(dotms.InputError, match="'x' has open sizes"):
        dotms.explain(g.build(g.Neg(g.input("x", (-1, 3)))))
