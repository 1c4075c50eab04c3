"""Grow a graph pattern by pattern. Calls such as `g.Softmax(x, axis=[-1])` add nodes, as with the Builder."""

import functools
import math

import numpy as np

import dotms
from graphs.codes import BOOL, F32, I8, I32, RELU, RELU6, TYPE_CODES
from graphs.graph import Node, Tensor
from graphs.themes import PATTERNS
from support.builder import as_array

# An input's form has an entry for each axis: a number, or a name, "n?" (that size, but sometimes 1) or a sum.
NAMES = "nhwts"  # Batch, height, width and two lengths.
_SUMS = ("s+1", "s+t")  # A cache and its new rows.
_MOST_ELEMENTS = 300_000
_LARGEST_VALUE = 1e3


class Unsuitable(Exception):
    """The pattern does not fit here."""


def need(condition):
    if not condition:
        raise Unsuitable


def sized(form, sizes):
    def term(text):
        return int(text) if text.isdigit() else sizes.get(text, sizes[text[0]])

    return tuple(sum(map(term, str(entry).split("+"))) for entry in form)


class Generator:
    """Each node runs as it is added, on two sets of sizes. That shows that it is valid, and which sizes are fixed."""

    def __init__(self, seed, theme, favourite=None):
        """`favourite` names a pattern to try half of the time."""
        self.rng, self.numbers = np.random.default_rng(seed).spawn(2)  # For choices, and for weights and data.
        self.theme, self.favourite = theme, favourite
        self.fixed = {name: self.pick(1, 4, 8, 9, 16) for name in NAMES if self.chance(0.15) and not theme.redraws_all}
        self.samples = [
            dict(zip(NAMES, (batch, *sides, *lengths), strict=True)) | self.fixed
            for batch, sides, lengths in zip((2, 3), theme.sample_sides, ((7, 12), (20, 5)), strict=True)
        ]
        self.values = [{}, {}]  # Of every tensor, for each sample.
        self.is_declared_fixed = self.chance(0.25)  # Other sizes than the declared ones must still work.
        self.nodes = []
        self.forms = {}  # Of the inputs.
        self.pool = []  # Float tensors that patterns may read.
        self.exposed = []  # Tensors to make outputs.
        self.counters = []  # Of the enclosing loops.

    # Choices.

    def chance(self, p=0.5):
        return bool(self.rng.random() < p)

    def pick(self, *options):
        need(options)
        return options[self.rng.integers(len(options))]

    def one_of(self, *ways):
        return self.pick(*ways)()

    def usually(self, usual, *others, p=0.9):
        return usual if self.chance(p) else self.pick(*others)

    def between(self, low, high, count=None):
        return self.rng.integers(low, high + 1, count).tolist()

    def shuffled(self, items):
        return [items[i] for i in self.rng.permutation(len(items))]

    def axis(self, x, fixed=False):
        shape = self.shape(x)
        axis = self.pick(*(i for i, size in enumerate(shape) if size or not fixed))
        return axis - len(shape) * self.chance(0.4)

    def fused(self, p=0.3):
        """A fused activation, or none."""
        return self.pick(RELU, RELU6) if self.chance(p) else 0

    # Constants.

    def normal(self, *shape):
        return np.asarray(self.numbers.standard_normal(shape), F32)

    def positive(self, *shape):
        return np.asarray(self.numbers.uniform(0.5, 1.5, shape), F32)

    def constant(self, value):
        """Only needed to share one among nodes."""
        array = as_array(value)
        return Tensor(array.dtype, array)

    def weights(self, *shape, depth=None):
        """Sometimes float16, quantized, or shared with an earlier node."""
        w = self.normal(*shape) / F32.type(math.sqrt(depth or math.prod(shape[1:])))
        if self.chance(0.1):
            return w.astype(np.float16)
        if self.chance(0.05):
            scale = float(np.abs(w).max()) / 127
            return Tensor(I8, np.round(w / scale).astype(I8), [(scale, 0)])
        earlier = [t for node in self.nodes if isinstance(node, Node) for t in node.inputs[1:2] if t.value is not None]
        alike = [t for t in earlier if (t.dtype, t.value.shape) == (F32, shape)]
        return self.pick(*alike) if alike and self.chance(0.3) else w

    def bias(self, size):
        return [self.normal(size)] if self.chance(0.7) else []

    def scalar(self, value, x):
        """The constant of a fusion's pattern, or nearly: sometimes a little off, or of a higher rank than `x`."""
        value *= self.usually(1, 1.01, 0.9, -1, 2, 1.001, p=0.92)
        return np.full((1,) * (self.between(0, self.rank(x) + 1) if self.chance(0.15) else 0), value, F32)

    # Inputs.

    def feed(self, *form, dtype=F32, is_exact=False):
        open_names = set() if self.is_declared_fixed else set(NAMES) - self.fixed.keys()
        sizes = zip(form, sized(form, self.samples[0]), strict=True)
        declared = tuple(-1 if open_names & set(str(entry)) else size for entry, size in sizes)
        x = Tensor(dtype, declared=declared, is_exact=is_exact)
        self.forms[x] = form
        for values, sample in zip(self.values, self.samples, strict=True):
            values[x] = self.data(x, sample)
        return x

    def form(self, x):
        """That of an input which broadcasts against `x`. It has 1 for an open size that has no name."""
        names = {tuple(sized([name], sizes)[0] for sizes in self.samples): name for name in (*_SUMS, *NAMES)}
        return [a if a == b else names.get((a, b), 1) for a, b in zip(*self.shapes(x), strict=True)]

    def sometimes_one(self, entry):
        return f"{entry}?" if entry in tuple(NAMES) and self.chance() else entry

    def feed_like(self, x, dtype):
        return self.feed(*self.form(x), dtype=dtype)

    def exact_like(self, x):
        """Floats that both backends get bit for bit, and that are full of ties and halves. Some come as a view."""
        form = self.form(x)
        if len(form) < 2 or self.chance(0.7):
            return self.feed(*form, is_exact=True)
        order = self.shuffled(range(len(form)))
        view = self.Transpose(self.feed(*(form[i] for i in order), is_exact=True), np.argsort(order).tolist())
        view.is_exact = True
        return view

    def data(self, x, sizes, kind="normal"):
        """An array for the input `x`. Integers run from 0 to 6."""
        shape = sized(self.forms[x], sizes)
        if x.dtype == I32:
            return np.asarray(self.numbers.integers(0, 7, shape), I32)
        if x.dtype == BOOL:  # Some rows are wholly false.
            shares = 0 if kind == "zeros" else self.numbers.choice([0.75, 0], (*shape[:-1], 1), p=[0.9, 0.1])
            return np.asarray(self.numbers.random(shape) < shares).reshape(shape)
        factors = {"zeros": 0, "large": 300, "wide": 20, "small": 1e-4, "sparse": self.numbers.random(shape) < 0.08}
        array = self.normal(*shape) * factors.get(kind, 1)
        return np.asarray(np.round(array * 4) / 2 if x.is_exact else array, F32)

    # Shapes.

    def shapes(self, x):
        return [values[x].shape for values in self.values]

    def shape(self, x):
        """With None for a size that varies."""
        return tuple(a if a == b else None for a, b in zip(*self.shapes(x), strict=True))

    def rank(self, x):
        return len(self.shape(x))

    def width(self, x, rank=None):
        """The last size, which must be fixed."""
        need(self.rank(x) == rank if rank else self.rank(x))
        need(width := self.shape(x)[-1])
        return width

    def dim(self, x, axis):
        """A size, as an int32 tensor of shape [1]."""
        need(self.rank(x))
        axis %= self.rank(x)
        return self.one_of(
            lambda: self.Gather(self.Shape(x), [axis], [0]),
            lambda: self.Unsqueeze(self.Gather(self.Shape(x), axis, [0]), axis=[0]),
            lambda: self.StridedSlice(self.Shape(x), [axis], [axis + 1], [1]),
        )

    def sizes(self, *entries):
        """A vector of numbers and results of `dim`."""
        return self.Concat(*(entry if isinstance(entry, Tensor) else [entry] for entry in entries), axis=0)

    def partner(self, x, fits):
        """A tensor of the pool for which `fits(shape of x, its shape)` holds."""
        return self.pick(*(t for t in self.pool if all(map(fits, self.shapes(x), self.shapes(t)))))

    def twin(self, x):
        return self.partner(x, tuple.__eq__)

    # Nodes.

    def add(self, op, *inputs, count=1, quant=None, **attributes):
        """Returns the one output, or a list of `count`."""
        inputs = [given if isinstance(given, Tensor) else self.constant(given) for given in inputs]
        outputs = [Tensor(I8 if quant else F32, quant=quant) for _ in range(count)]
        self.append(Node(op, inputs, outputs, attributes))
        return outputs[0] if count == 1 else outputs

    def append(self, node):
        for values in self.values:
            node.evaluate(values)
            for t in node.outputs:
                t.dtype = values[t].dtype
                need(0 < values[t].size <= _MOST_ELEMENTS and values[t].ndim <= 6)
        need(all(len(a) == len(b) for a, b in map(self.shapes, node.outputs)))
        self.nodes.append(node)

    def __getattr__(self, op):
        if not op[0].isupper():
            raise AttributeError(op)
        return functools.partial(self.add, op)

    def either_way(self, op, a, b, **attributes):
        return self.add(op, *((a, b) if self.chance() else (b, a)), **attributes)

    def cast(self, x, dtype=F32):
        return self.Cast(x, TYPE_CODES[dtype])

    def cut(self, x, axis, begin, end, step=1):
        """A slice along one axis. A bound is a number or a tensor of shape [1]."""
        bounds = (bound if isinstance(bound, Tensor) else [bound] for bound in (begin, end))
        return self.StridedSlice(x, *bounds, [axis], [step])

    def expose(self, x):
        """Make it an output too, unless it is in a loop."""
        self.exposed.append(x)
        return x

    # Growth.

    def attempt(self, add, x):
        """The pattern's result; or None, and nothing added, if it does not fit or its values run away."""
        nodes, pool = len(self.nodes), len(self.pool)
        try:
            y = add(self, x)
            need(all(np.abs(values[y], dtype=F32).max() < _LARGEST_VALUE for values in self.values))
        except (Unsuitable, dotms.Error):
            del self.nodes[nodes:], self.pool[pool:]
            return None
        return y

    def any_pattern(self):
        if self.favourite and self.chance():
            return PATTERNS[self.favourite].add
        weights = np.array([pattern.weight_in(self.theme) for pattern in PATTERNS.values()], float)
        return list(PATTERNS.values())[self.rng.choice(len(weights), p=weights / weights.sum())].add

    def grow(self, count):
        """Until there are `count` nodes."""
        for _ in range(20 * count):
            if len(self.nodes) >= count:
                break
            x, before = self.pool[-1] if self.chance(0.8) else self.pick(*self.pool), len(self.nodes)
            if y := self.attempt(_repeated if self.chance(0.15) else self.any_pattern(), x):
                inner = [t for node in self.nodes[before:] for t in node.outputs if t.dtype == F32 and t is not y]
                self.pool += [*(t for t in inner if self.chance(0.12)), y]  # Patterns get unexpected readers.


def _repeated(g, x):
    """The same choices with other weights, as in a deep network, where dotms copies a layer's plan."""
    add, chained = g.any_pattern(), [g.chance() for _ in range(g.between(1, 2))]
    state, pool = g.rng.bit_generator.state, list(g.pool)
    results = [add(g, x)]
    for is_chained in chained:
        g.rng.bit_generator.state, g.pool = state, list(pool)
        results.append(add(g, results[-1] if is_chained and g.shapes(results[-1]) == g.shapes(x) else x))
    g.pool += results[:-1]
    return results[-1]
