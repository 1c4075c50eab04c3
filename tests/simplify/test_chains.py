import functools


def test_elementwise_nodes_join_across_dtypes(g):
    x, y = g.flexible(4, 9), g.flexible(4, 9)
    z = g.Where(g.Less(g.Sin(x), y), g.Cast(g.Cast(y, 34), 43), g.Abs(x))
    (chain,) = g.simplified(z, chains=True)
    assert sorted(chain) == ["Abs", "Cast", "Cast", "Less", "Sin", "Where"]


def test_a_value_that_one_node_reads_twice_is_computed_once(g):
    y = g.Sin(g.flexible(4, 9))
    assert g.simplified(g.Maximum(y, y), chains=True) == [["Sin", "Maximum"]]


def test_a_value_that_only_the_chain_reads_is_computed_once(g):
    y = g.Sin(g.flexible(4, 9))
    (chain,) = g.simplified(g.SubFusion(g.Abs(y), g.Cos(y)), chains=True)
    assert sorted(chain) == ["Abs", "Cos", "Sin", "Sub"]


def test_a_value_that_is_needed_elsewhere_ends_a_chain(g):
    y = g.Sin(g.Abs(g.flexible(4, 9)))
    z = g.Neg(g.Cos(y))
    assert g.simplified(z, y, chains=True) == [["Abs", "Sin"], ["Cos", "Neg"]]
    assert g.simplified(g.SubFusion(z, g.Softmax(y, axis=[0])), chains=True)[0] == ["Abs", "Sin"]


def test_what_is_stretched_is_computed_beforehand(g):
    x = g.flexible(4, 9)
    for small in (g.flexible(4, 1), g.random(9)):
        assert g.simplified(g.Neg(g.Maximum(x, g.Sin(small))), chains=True) == ["Sin", ["Maximum", "Neg"]]


def test_a_long_chain_is_cut(g):
    y = functools.reduce(lambda y, _: g.Sin(y), range(60), g.flexible(4, 9))
    assert list(map(len, g.simplified(y, chains=True))) == [24, 24, 12]


def test_a_chain_has_at_most_twelve_inputs(g):
    y = functools.reduce(g.Maximum, [g.flexible(4, 9) for _ in range(20)])
    assert list(map(len, g.simplified(y, chains=True))) == [11, 8]


def test_a_link_without_a_native_kernel_still_runs(g):
    n = g.Cast(g.MulFusion(g.flexible(4, 9), 5.0), 34)
    assert g.simplified(g.Neg(g.PowFusion(n, 3)), chains=True) == [["Mul", "Cast", "Pow", "Neg"]]


def test_arithmetic_on_a_shape_stays_apart(g):
    x, sizes = g.flexible(4, 9), g.feed([2, 8])
    y = g.Reshape(x, g.AddFusion(g.MulFusion(sizes, [0, 2]), 2))
    assert g.simplified(y, chains=True) == ["Mul", "Add", "Reshape"]
