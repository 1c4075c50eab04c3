import random

import pytest

import dotms
from dotms._model import prepared_graph
from support import Builder, assert_same


def start(model):
    return dotms.Interpreter(model, backend="numpy")


def node_names(model):
    return [node.name for node in prepared_graph(dotms.load(model)).nodes]


def chain(length, layout="current"):
    g = Builder(layout)
    y = g.input("x", (2,))
    for position in range(length):
        y = g.OnesLike(y, name=str(position))
    return g, y


@pytest.mark.parametrize("layout", ["current", "1.1", "1.0"])
def test_shuffled_nodes_are_sorted(layout):
    g, y = chain(20, layout)
    random.Random(0).shuffle(g.nodes)
    assert node_names(g.build(y)) == [str(position) for position in range(20)]
    assert_same(start(g.build(y)).run([[5.0, 6.0]])[0], [1.0, 1.0])


def test_a_reversed_chain_may_be_longer_than_pythons_stack():
    g, y = chain(1200)
    g.nodes.reverse()
    assert node_names(g.build(y)) == [str(position) for position in range(1200)]


def test_the_files_order_is_kept_where_it_can_be():
    g = Builder()
    x, late = g.input("x", (2,)), g.tensor()
    outputs = [g.OnesLike(x, name="z"), g.OnesLike(late, name="y")]
    g.OnesLike(x, outputs=[late], name="x")
    outputs.append(g.OnesLike(x, name="w"))
    assert node_names(g.build(*outputs)) == ["z", "x", "y", "w"]


def test_a_node_may_read_one_tensor_twice():
    g = Builder()
    one = g.OnesLike(g.input("x", (1,), "int32"))
    y = g.Fill(one, one)
    g.nodes.reverse()
    assert_same(start(g.build(y)).run([[7]])[0], [1])


@pytest.mark.parametrize("length", [1, 3])
def test_a_cycle_is_named_by_a_node_on_it(length):
    g = Builder()
    ring = [g.tensor() for _ in range(length)]
    y = g.OnesLike(ring[0], name="downstream")
    for position, tensor in enumerate(ring):
        g.OnesLike(ring[position - 1], outputs=[tensor], name="ring")
    with pytest.raises(dotms.InvalidModelError, match="cycle through node 'ring'"):
        start(g.build(y))


@pytest.mark.parametrize("target", ["computed", "input", "constant"])
def test_a_tensor_has_one_source(target):
    g = Builder()
    x = g.input("input", (1,))
    tensors = {"computed": g.OnesLike(x, name="computed"), "input": x, "constant": g.constant([1.0], "constant")}
    g.ZerosLike(x, outputs=[tensors[target]], name="second")
    with pytest.raises(dotms.InvalidModelError, match=f"'second'.*writes tensor '{target}', which already has"):
        start(g.build(tensors[target]))


def test_a_node_listed_twice_writes_twice():
    g, y = chain(1)
    g.subgraphs[0].node_indices.append(0)
    with pytest.raises(dotms.InvalidModelError, match="already has a value"):
        start(g.build(y))


@pytest.mark.parametrize("by_a_node", [False, True])
def test_a_tensor_without_a_source_cannot_be_read(by_a_node):
    g = Builder()
    orphan = g.tensor("orphan", (2,))
    with pytest.raises(dotms.InvalidModelError, match="'orphan' is read, but has no data"):
        start(g.build(g.OnesLike(orphan) if by_a_node else orphan))


def test_an_input_is_listed_once():
    g, y = chain(1)
    g.inputs *= 2
    with pytest.raises(dotms.InvalidModelError, match="one tensor as two of its inputs"):
        start(g.build(y))
