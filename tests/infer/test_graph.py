import numpy as np
import pytest

import dotms
from dotms._infer.graph import infer_graph
from dotms._ir.dims import is_unknown, unknown
from dotms._ir.dtypes import FLOAT32, INT32
from dotms._ir.facts import Fact, Opaque
from dotms._model import prepared_graph
from support import Builder
from support.control import assert_runs, branch_model, jump, while_model

COUNT = Fact(INT32, ())


def counted(g, initial, step, after=lambda *values: values):
    """A loop whose number of trips is the last input. `step` also takes the trip's index."""
    count = g.input("n", (), np.int32)
    return while_model(
        g,
        [0, *initial],
        lambda i, *values: g.Less(i, count),
        lambda i, *values: (g.AddFusion(i, 1), *step(i, *values)),
        lambda i, *values: after(*values),
    )


def output_shapes(data):
    return [info.shape for info in dotms.load(data).infer_shapes().outputs]


def infer(data, *inputs, **options):
    return infer_graph(prepared_graph(dotms.load(data)), inputs, **options)


def test_a_dimension_that_varies_between_trips_is_unknown():
    g = Builder()
    x = g.input("x", (-1, 3))
    data = counted(g, [x, x, x], lambda i, a, b, c: (g.Neg(a), g.Concat(b, b, axis=1), g.ExpandDims(c, 0)))
    assert output_shapes(data) == [("batch", 3), ("batch", None), None]


def test_values_are_kept_only_if_they_always_agree():
    g = Builder()
    data = counted(g, [[2, 3], [2, 3]], lambda i, a, b: (g.AddFusion(a, 0), g.AddFusion(b, i)))
    same, varying = infer(data, COUNT).outputs
    assert (same.value.tolist(), varying.value, varying.shape) == ([2, 3], None, (2,))


def test_branches_are_joined():
    g = Builder()
    data = branch_model(g, g.input("c", (), bool), g.input("x", (2, 3)), g.Neg, lambda x: g.Concat(x, x, axis=0))
    assert output_shapes(data) == [(None, 3)]


def test_unknowns_are_not_shared_between_parameters_or_calls():
    g = Builder()
    x, f = g.input("x", (-1,)), g.declare_subgraph()
    results = [g.Call(g.PartialFusion(a, x, sub_graph_index=f), is_tail_call=False) for a in (x, [1.0])]
    with g.define(f, 2) as (a, _):
        g.returns(a)
    main, callee = infer(g.build(*results), Fact(FLOAT32, (unknown(),))).facts
    dims = [fact.shape[0] for fact in (*main.values(), *callee.values()) if isinstance(fact, Fact)]
    assert len(set(dims)) == len(dims) == 5
    assert all(map(is_unknown, dims))


def test_the_slots_of_a_ragged_list_do_not_share_a_size():
    g = Builder()
    items = g.TensorListSetItem(g.TensorListFromTensor(g.input("x", (2, 3)), [-1]), 0, [1.0])
    data = g.build(*(g.TensorListGetItem(items, i, -1) for i in (0, 1)))
    a, b = (fact for fact in infer(data, Fact(FLOAT32, (2, 3))).facts[0].values() if str(fact) == "float32[?]")
    assert a.shape != b.shape


@pytest.mark.parametrize(("declared", "num_elements"), [(-1, 2), ([3], -1)])
def test_a_list_that_a_loop_fills(declared, num_elements):
    g = Builder()
    data = counted(
        g,
        [g.TensorListReserve(declared, 2, element_dtype=43)],
        lambda i, items: [g.TensorListSetItem(items, i, [1.0, 2.0, 3.0])],
        lambda items: [g.TensorListStack(items, -1, num_elements=num_elements)],
    )
    assert output_shapes(data) == [(2 if num_elements == 2 else None, 3)]
    assert_runs(data, [np.int32(1)], np.float32([[1, 2, 3], [0, 0, 0]]))
    reserved = dotms.load(data).infer_shapes()[0].outputs[0]
    assert (reserved.kind, reserved.dtype, reserved.length) == ("list", np.float32, 2)


def test_a_list_that_may_stay_blank_can_take_its_shape_from_the_hint():
    g = Builder()
    data = counted(
        g,
        [g.TensorListReserve(-1, 1, element_dtype=43)],
        lambda i, items: [g.TensorListSetItem(items, 0, [1.0])],
        lambda items: [g.TensorListGetItem(items, 0, [2])],
    )
    assert_runs(data, [np.int32(0)], [0.0, 0.0])
    assert_runs(data, [np.int32(1)], [1.0])


def test_a_list_that_starts_uninitialised():
    g = Builder()
    data = counted(
        g,
        [g.tensor(data_type=17)],
        lambda i, items: [g.TensorListSetItem(items, i, [1, 2, 3])],
        lambda items: [g.TensorListStack(items, -1, num_elements=-1)],
    )
    assert output_shapes(data) == [(None, 3)]
    assert_runs(data, [np.int32(2)], [[1, 2, 3]] * 2)


def test_an_error_in_a_branch_is_not_the_models():
    g = Builder()
    data = branch_model(g, g.input("c", (), bool), g.input("x", (2,)), g.Neg, lambda x: g.AddFusion(x, [1.0] * 3))
    nodes = {node.op: node for node in dotms.load(data).infer_shapes()}
    assert (nodes["Neg"].outputs[0].shape, nodes["AddFusion"].outputs[0].shape) == ((2,), None)


def test_an_error_that_every_run_meets_stops_inference_unless_lenient():
    g = Builder()
    first, second = g.declare_subgraph(), g.declare_subgraph()
    jump(g, first, g.Neg(g.input("x", (2,))))
    with g.define(first, 1) as (x,):
        jump(g, second, g.AddFusion(x, [1.0] * 3), x)
    with g.define(second, 2) as results:
        g.returns(*results)
    data = g.build(*results)
    with pytest.raises(dotms.InvalidModelError, match="AddFusion") as caught:
        dotms.load(data).infer_shapes()
    assert [node.op for node in caught.value.partial] == ["Neg", "PartialFusion", "Call"]
    inference = infer(data, Fact(FLOAT32, (2,)), lenient=True)
    assert inference.error is None
    assert list(map(str, inference.outputs)) == ["unknown", "float32[2]"]


def test_facts_that_are_slow_to_settle_are_given_up():
    g = Builder()
    data = counted(g, [[1.0, 2.0], *[[1.0]] * 400], lambda i, first, *others: (*others, first))
    inference = infer(data, COUNT)
    assert all(inference.facts)
    assert inference.outputs == [Opaque()] * 401
