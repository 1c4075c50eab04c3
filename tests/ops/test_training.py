import pytest

import dotms
from dotms._ops.registry import POPULATE
from dotms._read.records import primitive_names
from support import Builder


@pytest.mark.parametrize(("layout", "optimizer"), [("current", "SGD"), ("1.1", "Sgd")])
def test_one_message_names_every_offender(layout, optimizer):
    g = Builder(layout)
    x = g.node(optimizer, g.ActivationGrad(g.ActivationGrad(g.input("x", (1,)))))
    model = dotms.load(g.build(g.node("Attention" if layout == "current" else "BlackBox", x)))
    with pytest.raises(dotms.UnsupportedError) as caught:
        dotms.Interpreter(model)
    _, training, other = str(caught.value).splitlines()
    assert training.startswith(f"  ActivationGrad (2 nodes), {optimizer} (1 node): it belongs to a training graph")
    assert other.startswith(("  Attention (1 node)", "  BlackBox (1 node)"))


@pytest.mark.parametrize("schema", ["current", "v0"])
def test_the_refused_names_are_the_schemas_own_and_cover_every_gradient(schema):
    names = set(primitive_names(schema).values())
    registered = {name for of, name in POPULATE if of == schema}
    assert {name for name in names if "Grad" in name} <= registered <= names
