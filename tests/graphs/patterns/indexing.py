"""Reading and writing by index, ranking, and shapes that depend on data."""

from graphs.codes import BOOL, F32, I32
from graphs.generator import need
from graphs.patterns.activations import activation
from graphs.patterns.elementwise import COMPARISONS, with_constant
from graphs.patterns.norms import softmax
from graphs.patterns.products import linear
from graphs.themes import INDEXING, MOVING, pattern


def _indices(g, x, axis, *form):
    """Fed, in range along that axis of `x`, often repeated, and sometimes counted from the end."""
    size = g.Squeeze(g.dim(x, axis), axis=[0])
    indices = g.FloorMod(g.MulFusion(g.feed(*form, dtype=I32), g.pick(1, 5)), size)
    return g.SubFusion(indices, size) if g.chance(0.2) else indices


def _coordinates(g, x):
    """For GatherNd and its scatters."""
    need(g.rank(x))
    form = g.pick([1], [3], ["t"], [2, 3])
    return g.Concat(*(_indices(g, x, axis, *form, 1) for axis in range(g.between(1, g.rank(x)))), axis=-1)


def _element_indices(g, x, axis):
    """For GatherD and ScatterElements."""
    form = g.form(x)
    form[axis] = g.pick(1, 2, form[axis])
    return _indices(g, x, axis, *form)


@pattern(MOVING, indexing=3)
def constant_gathers(g, x):
    """Nodes that differ only in the value of a constant index, and so must not share a plan."""
    if g.chance():
        axis, shared = g.axis(x), x
    else:
        axis, shared = 0, g.constant(g.normal(5, g.width(x)))
    size, fed, has_one_source = g.dim(x, g.axis(x)), g.feed(1, dtype=I32), g.chance()
    wrapped = g.pick(
        lambda i: i,
        lambda i: [i],
        lambda i: g.FloorMod(g.AddFusion(size, i), [3]),  # A constant only once the sizes are known.
        lambda i: g.OnesLike(fed) if i % 2 else g.ZerosLike(fed),
    )

    def source():
        return shared if has_one_source else g.twin(x) if shared is x else g.normal(*shared.value.shape)

    indices = g.shuffled([0, 1, -1, 2, -2])[: g.between(2, 4)]
    first, *others = (g.Gather(source(), wrapped(i), [axis]) for i in indices)
    for other in others:
        first = g.add(g.pick("SubFusion", "MulFusion"), first, other)
    return first if shared is x else g.AddFusion(x, first)


@pattern(INDEXING, weight=2)
def gather(g, x):
    axis = g.axis(x)
    return g.one_of(
        lambda: g.Gather(x, _indices(g, x, axis, *g.pick([], [3], ["t"], [2, 2])), [axis]),
        lambda: g.Gather(x, g.SubFusion(g.feed(4, dtype=I32), 2), [axis]),  # Out of range gives zeros.
        lambda: g.AddFusion(x, g.Gather(g.weights(7, g.width(x)), g.feed(*g.form(x)[:-1], dtype=I32), [0])),
        lambda: g.GatherD(x, axis, _element_indices(g, x, axis)),
        lambda: g.GatherNd(x, _coordinates(g, x)),
    )


@pattern(INDEXING, weight=2)
def scatter(g, x):
    """`x` stays in the pool, so a scatter that writes in place is found out."""
    if g.chance(0.3):
        axis = g.axis(x)
        indices = _element_indices(g, x, axis)
        return g.ScatterElements(x, indices, g.feed(*g.form(indices)), axis=axis)
    coordinates = _coordinates(g, x)
    updates = g.Neg(g.GatherNd(g.twin(x), coordinates))
    updates = g.AddFusion(updates, g.feed(*g.form(updates)))  # So that it shows which of two writes stays.
    return g.one_of(
        lambda: g.ScatterNdUpdate(x, coordinates, updates),
        lambda: g.TensorScatterAdd(x, coordinates, updates),
        lambda: g.ScatterNd(coordinates, updates, g.Shape(x)),
    )


@pattern(INDEXING)
def one_hot(g, x):
    indices = g.SubFusion(g.feed(*g.form(x)[:-1], dtype=I32), g.pick(0, 2))
    values = g.pick([1.0, 0.0], [[-0.5, 2.0]])
    if g.chance():
        return g.AddFusion(x, g.OneHot(indices, g.dim(x, -1), *values, axis=-1))
    return g.OneHot(indices, g.pick(1, 5, 8), *values, axis=g.between(-1, g.rank(indices)))


@pattern(INDEXING, weight=2, decoder=1)
def arg_extreme(g, x):
    keys, axis = g.one_of(lambda: g.exact_like(x), lambda: g.exact_like(x), lambda: g.feed_like(x, I32)), g.axis(x)
    op, options = g.pick("ArgMaxFusion", "ArgMinFusion"), {"axis": axis, "top_k": g.usually(1, 2, 3, p=0.8)}
    return g.one_of(
        lambda: g.cast(g.expose(g.add(op, keys, keep_dims=g.chance(), **options))),
        lambda: g.GatherD(x, axis, g.add(op, keys, keep_dims=True, **options)),
        lambda: g.cast(g.expose(g.add(op, keys, count=2, keep_dims=g.chance(), **options)[g.pick(0, 1)])),
        lambda: g.add(op, x, out_max_value=True, keep_dims=g.chance(), **options),  # The values are continuous.
    )


@pattern(INDEXING, weight=2)
def top_k(g, x):
    keys = g.exact_like(x)
    axis = g.usually(-1, g.axis(keys), p=0.6)
    k = g.Minimum(g.dim(keys, axis), [g.pick(1, 2, 5, 20)]) if g.chance(0.7) else g.pick(1, 2, 3)
    values, indices = g.TopKFusion(keys, k, count=2, axis=axis, sorted=g.chance(0.8))
    return g.AddFusion(values, g.GatherD(x, axis, g.expose(indices)))


def _followed(g, y):
    """Nodes after a shape that depends on data."""
    for _ in range(g.between(1, 3)):
        y = g.attempt(g.pick(activation, with_constant, linear, softmax), y) or y
    return y


@pattern(INDEXING, weight=2)
def non_zero(g, x):
    need(g.rank(x))
    form = g.form(x)[: g.between(1, g.rank(x))]
    mask = g.one_of(
        lambda: g.feed(*form, dtype=BOOL),
        lambda: g.feed(*form, dtype=g.pick(I32, F32), is_exact=True),
        lambda: g.add(g.pick(*COMPARISONS), g.feed(*form, is_exact=True), 0.5),
    )
    coordinates = g.Where(mask) if g.chance() else g.Transpose(g.NonZero(mask), [1, 0])
    y = _followed(g, g.GatherNd(x, g.expose(coordinates) if g.chance() else coordinates))
    return g.ScatterNdUpdate(x, coordinates, y) if g.chance(0.3) else y


@pattern(INDEXING)
def suppression(g, x):
    """The thresholds of overlap are no ratios of small numbers, so rounding cannot decide."""
    settings = g.pick(1, 3, 200), g.pick(0.0, 0.1371, 0.4813), g.pick(-9.0, 0.0, 0.5)
    if g.chance(0.3):
        boxes, scores = g.feed("t", 4, is_exact=True), g.feed("t", is_exact=True)
        return _followed(g, g.Gather(boxes, g.expose(g.NonMaxSuppression(boxes, scores, *settings)), [0]))
    boxes, scores = g.feed("n", "t", 4, is_exact=True), g.feed("n", g.pick(1, 3), "t", is_exact=True)
    chosen = g.expose(g.NonMaxSuppression(boxes, scores, *settings, center_point_box=g.pick(0, 1)))
    return _followed(g, g.GatherNd(boxes, g.Gather(chosen, [0, 2], [1])))


@pattern(INDEXING, weight=0.5)
def detection(g, x):
    count, classes = g.pick(5, 40), g.pick(1, 3)
    boxes, *others = g.DetectionPostProcess(
        g.Clip(g.feed(1, count, 4), min=-3, max=3),
        g.feed(1, count, classes + g.pick(0, 1), is_exact=True),
        g.positive(count, 4),
        count=4,
        scale=[5.0, 5.0, 10.0, 10.0],
        nms_iou_threshold=0.4813,
        nms_score_threshold=g.pick(-9.0, 0.5),
        max_detections=g.pick(3, 10),
        detections_per_class=g.pick(2, 100),
        max_classes_per_detection=1,
        num_classes=classes,
        use_regular_nms=g.chance(),
    )
    for other in others:
        g.expose(other)
    return boxes


@pattern(MOVING, weight=0.5, indexing=3, decoder=1, image=1)
def numpy_only(g, x):
    """Operators too rare to have native kernels, which cut a graph into segments."""
    return g.one_of(
        lambda: g.LRN(x, depth_radius=2, bias=1.0, alpha=0.1, beta=0.75),
        lambda: g.add(g.pick("Triu", "Tril"), x, g.pick(0, 1, -2)),
        lambda: g.ReverseSequence(x, _lengths(g, x), seq_dim=1, batch_dim=0),
        lambda: g.Gather(x, g.Unique(g.feed(5, dtype=I32), count=2)[0], [g.axis(x)]),
    )


def _lengths(g, x):
    need(g.rank(x) >= 2)
    return g.Minimum(g.feed(g.form(x)[0], dtype=I32), g.dim(x, 1))
