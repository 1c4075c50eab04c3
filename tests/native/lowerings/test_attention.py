import numpy as np
import pytest

from support.trial import Trial


def attend(g, q, k, v, mask=None):
    scores = g.MulFusion(g.MatMulFusion(q, k, transpose_b=True), 0.3)
    return g.MatMulFusion(g.Softmax(scores if mask is None else g.AddFusion(scores, mask), axis=[-1]), v)


@pytest.mark.parametrize("seed", range(30))
def test_ranks_broadcasts_and_masks(seed):
    g = Trial(seed)
    batch = g.between(1, 3, g.between(0, 3))
    queries, keys, key_size, value_size = (g.pick(1, 2, 5, 8, 16, 19, 33, 70) for _ in range(4))

    def thinned(shape):
        """A shape that broadcasts to this one."""
        return [g.pick(size, 1) for size in shape[g.between(0, len(shape)) :]] if g.chance() else shape

    q, k, v = (
        g.random(*sizes)
        for sizes in (
            [*batch, queries, key_size],
            [*thinned(batch), keys, key_size],
            [*thinned(batch), keys, value_size],
        )
    )
    mask = g.sometimes_fed(3 * g.normal(*thinned([*batch, queries, keys]))) if g.chance(0.7) else None
    y = attend(g, q, k, v, mask)
    g.check(g.Transpose(y, [0, 2, 1, 3]) if len(batch) == 2 else y, ran=["Attention"])


@pytest.mark.parametrize(("heads", "queries", "keys"), [(1, 7, 2500), (2, 130, 90), (13, 30, 30)])
def test_heads_are_read_and_written_in_place(heads, queries, keys):
    g = Trial()
    q, k, v = (g.Transpose(g.random(1, rows, heads, 12), [0, 2, 1, 3]) for rows in (queries, keys, keys))
    g.check(g.Transpose(attend(g, q, k, v, g.random(keys)), [0, 2, 1, 3]), only=["Attention"])


@pytest.mark.parametrize("filler", [-np.inf, np.finfo(np.float32).min, -1e30])
def test_wholly_masked_rows(filler):
    g = Trial()
    mask = np.triu(np.full((21, 21), filler, np.float32))  # The first row sees no key.
    g.check(attend(g, *(g.random(2, 21, 8) for _ in range(3)), g.feed(mask)), only=["Attention"])


def test_large_scores_do_not_overflow_and_nan_stays_in_its_row():
    g = Trial()
    q = np.float32(2**20) * np.sign(g.normal(9, 4))
    q[3, 1] = np.nan
    g.check(attend(g, g.feed(q), g.random(11, 4), g.random(11, 5)), only=["Attention"])


@pytest.mark.parametrize(("q", "k", "mask"), [((1, 4), (5, 4), (3, 5)), ((2, 3, 4), (4, 5, 4), (5,))])
def test_masks_that_add_rows_and_repeated_batches_are_left_to_numpy(q, k, mask):
    g = Trial()
    g.check(attend(g, g.random(*q), g.random(*k), g.random(*k), g.random(*mask)), ran=["NumPy"], allow_numpy=True)


@pytest.mark.parametrize(("shared", "group", "queries"), [(1, 5, 1), (3, 3, 1), (2, 3, 2), (2, 4, 9), (1, 2, 60)])
@pytest.mark.parametrize(("keys", "size"), [(1, 3), (37, 64), (1100, 83)])
def test_heads_that_share_keys(shared, group, queries, keys, size):
    g = Trial()
    k, v = (g.random(2, shared, keys, size) for _ in range(2))
    g.check(attend(g, g.random(2, shared * group, queries, size), k, v, g.random(queries, keys)), only=["Attention"])
