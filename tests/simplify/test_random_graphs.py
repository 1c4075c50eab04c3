import sys

import numpy as np
import pytest

import dotms
from support.layers import ENDINGS, TO_NCHW, TO_NHWC, convolve, finish
from support.simplifying import SIZINGS, Sample


class RandomGraph(Sample):
    """Grows on tensors of rank 4, most often the newest. Sizes are few, so that shapes often agree by chance."""

    def __init__(self, seed):
        super().__init__(SIZINGS[seed % 3], seed)
        self.shapes = {}
        for _ in range(self.pick(1, 2)):
            shape = [self.pick(1, 3, 3, 4) for _ in range(4)]
            self.shapes[self.flexible(*shape, axes=[axis for axis in range(4) if self.chance()])] = tuple(shape)

    def grow(self):
        x = self.pick(*self.shapes) if self.chance(0.25) else list(self.shapes)[-1]
        steps = [self.transpose, self.with_constant, self.with_tensor, self.layer, self.activation] * 2
        steps += [self.reshape, self.join, self.pad, self.reduce, self.normalize, self.attend]
        y = self.pick(*steps)(x, self.shapes[x])
        self.shapes[y] = self._shape(y)

    def _shape(self, y):
        shapes = {f"x{number}": x.shape for number, x in enumerate(self.feeds, 1)}
        return dotms.load(self.build(y)).infer_shapes(shapes).outputs[0].shape

    def partner(self, fits):
        return self.pick(*(tensor for tensor, shape in self.shapes.items() if fits(shape)))

    def transpose(self, x, shape):
        return self.Transpose(x, self.pick(TO_NCHW, TO_NHWC, [0, 2, 1, 3], self.rng.permutation(4).tolist()))

    def reshape(self, x, shape):
        flat = self.Reshape(x, self.pick([-1], [0, -1], [-1, shape[3]]))
        return self.Reshape(flat, self.pick(self.Shape(x), self.rng.permutation(shape).tolist()))

    def with_constant(self, x, shape):
        sizes = self.pick([], shape[3:], [self.pick(size, 1, 1) for size in shape[self.between(0, 3) :]])
        term = np.asarray(self.rng.uniform(0.5, 1.5, sizes) * self.pick(1, 1, -1), np.float32)
        primitive = self.pick("AddFusion", "SubFusion", "MulFusion", "DivFusion", "Maximum")
        operands = (x, term) if primitive == "DivFusion" or self.chance(0.7) else (term, x)
        return self.node(primitive, *operands)

    def with_tensor(self, x, shape):
        other = self.partner(lambda sizes: all(p == q or 1 in (p, q) for p, q in zip(shape, sizes, strict=True)))
        if self.chance(0.3):
            return self.MulFusion(x, finish(self, other, shape, "SIGMOID"))
        return self.node(self.pick("AddFusion", "SubFusion"), x, other, activation_type=self.pick(0, 0, 1))

    def layer(self, x, shape):
        channels, filters = shape[3], self.pick(shape[3], 3, 4)
        return self.pick(
            lambda: convolve(self, x, channels, filters, self.pick(1, 3), activation_type=self.pick(0, 0, 3)),
            lambda: convolve(self, x, channels, channels, 3, channels, pad_mode=0, pad_list=[1] * 4),
            lambda: self.Conv2dTransposeFusion(x, self.weights(channels, 2, 1, filters), pad_mode=1),
            lambda: self.MatMulFusion(x, self.weights(filters, channels), transpose_b=True),
        )()

    def activation(self, x, shape):
        return finish(self, x, shape, self.pick(*ENDINGS[1:]))

    def join(self, x, shape):
        axis = int(np.argmin(shape))
        other = self.partner(lambda sizes: sizes[:axis] + sizes[axis + 1 :] == shape[:axis] + shape[axis + 1 :])
        return self.Concat(x, other, axis=axis - self.pick(0, 4))

    def pad(self, x, shape):
        return self.PadFusion(
            x, [0, 0, *self.between(0, 1, 4), 0, self.pick(0, 0, 1)], constant_value=self.pick(0, 0, 1)
        )

    def reduce(self, x, shape):
        axis, keeps = self.between(0, 3), self.chance()
        y = self.ReduceFusion(x, [axis], keep_dims=keeps, mode=self.pick(0, 1))
        return y if keeps else self.Unsqueeze(y, axis=[self.between(0, 3)])

    def normalize(self, x, shape):
        axis, terms = self.between(0, 3), self.normal(3, shape[3])
        return self.pick(
            lambda: self.Softmax(x, axis=[axis]),
            lambda: self.ScaleFusion(x, *self.normal(2, shape[axis]), axis=axis),
            lambda: self.FusedBatchNorm(x, *terms, 1 + terms[0] ** 2),
            lambda: self.LayerNormFusion(x, *terms[:2], begin_norm_axis=3, begin_params_axis=3, epsilon=0.5),
        )()

    def attend(self, x, shape):
        keys, values = (self.partner(lambda sizes: sizes == shape) for _ in range(2))
        scores = self.MulFusion(self.MatMulFusion(x, keys, transpose_b=True), 0.1)
        return self.MatMulFusion(self.Softmax(scores, axis=[3]), values)


@pytest.mark.parametrize("seed", range(45))
def test_random_graphs_keep_their_results(seed):
    g = RandomGraph(seed)
    for _ in range(g.between(4, 20)):
        g.grow()
    g.simplified(list(g.shapes)[-1], *(g.pick(*g.shapes) for _ in range(g.between(0, 3))), tolerance=1e-4)


def converted_layer(g, y):
    y = g.Transpose(convolve(g, g.Transpose(y, TO_NHWC), 2, 2), TO_NCHW)
    return g.AddFusion(y, g.normal(2, 1, 1), activation_type=1)


def pointless_reshape(g, y):
    return g.Reshape(y, g.Shape(y))


def transposed_sum(g, y):
    return g.AddFusion(g.Transpose(y, [0, 1, 3, 2]), y)


def unrecognisable_arithmetic(g, y):
    return g.Maximum(g.MulFusion(y, 0.9), g.normal(1))


def calls_to_simplify(link, length):
    g = Sample("dynamic")
    y = g.Transpose(g.flexible(1, 3, 3, 2), TO_NCHW)
    for _ in range(length):
        y = link(g, y)
    runner, calls, outer = dotms.Interpreter(g.build(y), backend="native")._runner, [], sys.getprofile()
    sys.setprofile(lambda *_: calls.append(None))
    try:
        runner.planner.version((g.feeds[0].shape,))
    finally:
        sys.setprofile(outer)
    return len(calls)


@pytest.mark.parametrize("link", [converted_layer, pointless_reshape, transposed_sum, unrecognisable_arithmetic])
def test_the_work_is_linear_in_the_number_of_nodes(link):
    assert calls_to_simplify(link, 100) < 4.4 * calls_to_simplify(link, 25)
