"""The names of open sizes, and the shapes that suit them."""

import pytest

import dotms
from support import Builder
from support.attention import cached_attention


def input_shapes(data):
    return [info.shape for info in dotms.load(data).inputs]


@pytest.mark.parametrize("heads", [(1,), (1, 2)])
def test_a_mask_is_as_long_as_the_cache_and_the_new_tokens(heads):
    x, mask, *caches = input_shapes(cached_attention(heads=heads, layers=12))
    assert (x, mask) == ((*heads, "length", 4), (*heads, "length", "length+past"))
    assert set(caches) == {(*heads, "past", 4)}


def test_sizes_that_must_be_equal_share_a_name_and_numbers_have_no_gaps():
    g = Builder()
    a, b, c = (g.input(name, (-1, -1, -1, 3)) for name in "abc")
    first = ("batch", "height", "width", 3)
    assert input_shapes(g.build(g.Concat(a, b, axis=3), c)) == [first, first, ("batch_2", "height_2", "width_2", 3)]


def test_a_long_chain_of_inputs_has_one_name():
    g = Builder()
    inputs = [g.input(f"x{n}", (-1,)) for n in range(100)]
    assert set(input_shapes(g.build(*map(g.AddFusion, inputs[:0:-1], inputs[-2::-1])))) == {("batch",)}


@pytest.mark.parametrize(
    ("given", "grow", "new", "past"),
    [
        ([None, None, None, None], None, 32, 32),
        ([(1, 1, 4), None, None, (1, 0, 4)], None, 1, 0),
        ([None, (1, 2, 9), None, None], None, 2, 7),
        ([None, (1, -1, 9), None, None], None, 1, 8),
        ([(1, 1, 4), (1, 1, 6), (1, 5, 4), None], {"past": 3}, 1, 8),
    ],
)
def test_complete_shapes(given, grow, new, past):
    shapes = dotms.load(cached_attention(layers=1)).complete_shapes(given, grow=grow)
    assert shapes == [(1, new, 4), (1, new, new + past), (1, past, 4), (1, past, 4)]


def test_shapes_that_cannot_be_completed():
    model = dotms.load(cached_attention(layers=1))
    with pytest.raises(dotms.InputError, match=r"length\+past is 2"):
        model.complete_shapes([None, (1, 5, 2), None, None])
    with pytest.raises(dotms.InputError, match="no open size 'width'; it has length, past"):
        model.complete_shapes(grow={"width": 1})
    with pytest.raises(dotms.InputError, match="takes 4 input"):
        model.complete_shapes([None])
