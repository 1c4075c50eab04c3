"""Small ONNX models with random attributes, whose operands are constant or fed and whose sizes are fixed or open."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

KINDS = {}


def kind(function):
    KINDS[function.__name__] = function
    return function


class Draft:
    """A model under construction. A size is a number, or the name of one that stays open."""

    def __init__(self, seed, opset, is_open):
        self.rng, self.opset, self.is_open = np.random.default_rng(seed), opset, is_open
        self.nodes, self.inputs, self.constants, self.ranges, self.makers, self.count = [], [], [], {}, {}, 0

    def number(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def numbers(self, low, high, count):
        return [self.number(low, high) for _ in range(count)]

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def axes(self, rank, count):
        return [int(axis) - rank * self.chance() for axis in self.rng.permutation(rank)[:count]]

    def name(self):
        self.count += 1
        return f"t{self.count}"

    def size(self, low=1, high=5):
        if not self.is_open or self.chance(0.25):
            return self.number(low, high)
        self.ranges[name := self.name()] = low, high
        return name

    def shape(self, rank, low=1, high=5):
        return [self.size(low, high) for _ in range(rank)]

    def fed(self, shape, dtype=np.float32, make=None):
        """`make` takes the shape and the open sizes of one run."""
        name, element = self.name(), helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        make = make or (lambda shape, _: self.rng.uniform(-1, 1, shape))
        self.makers[name] = lambda sizes: np.asarray(make([sizes.get(n, n) for n in shape], sizes)).astype(dtype)
        return name

    def constant(self, values, dtype=np.int64):
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name := self.name()))
        return name

    def operand(self, values, dtype=np.int64):
        return (
            self.constant(values, dtype) if self.chance(0.65) else self.fed(np.shape(values), dtype, lambda *_: values)
        )

    def weights(self, *shape):
        return self.operand(self.rng.uniform(-0.5, 0.5, shape), np.float32)

    def indices(self, shape, size):
        """Of both signs."""
        return self.fed(shape, np.int64, lambda shape, run: self.rng.integers(-(n := run.get(size, size)), n, shape))

    def add(self, op, *inputs, outputs=1, **attributes):
        names = [self.name() for _ in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **{k: v for k, v in attributes.items() if v is not None}))
        return names if outputs > 1 else names[0]

    def graph(self, types, results, body):
        outer, self.nodes, names = self.nodes, [], [self.name() for _ in types]
        made = zip(body(*names), results, strict=True)
        outputs = [helper.make_tensor_value_info(self.add("Identity", name), *each) for name, each in made]
        inputs = [helper.make_tensor_value_info(name, *each) for name, each in zip(names, types, strict=True)]
        inner, self.nodes = self.nodes, outer
        return helper.make_graph(inner, self.name(), inputs, outputs)

    def model(self, outputs):
        outputs = map(helper.make_empty_tensor_value_info, [outputs] if isinstance(outputs, str) else outputs)
        graph = helper.make_graph(self.nodes, "random", self.inputs, list(outputs), self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=8)

    def feeds(self):
        sizes = {name: self.number(*bounds) for name, bounds in self.ranges.items()}
        return {name: make(sizes) for name, make in self.makers.items()}


def _window(d, may_dilate=True):
    """The spatial sizes, and the attributes of a window that fits them."""
    count = d.pick(1, 2, 2, 3)
    kernel, auto_pad = d.numbers(1, 3, count), d.pick(*["NOTSET"] * 3, "SAME_UPPER", "SAME_LOWER", "VALID")
    dilations = d.numbers(1, 2, count) if may_dilate and "SAME" not in auto_pad and d.chance() else None
    pads = [d.number(0, size - 1) for size in kernel * 2] if auto_pad == "NOTSET" else None
    settings = {"kernel_shape": kernel, "strides": d.numbers(1, 3, count), "dilations": dilations, "pads": pads}
    return d.shape(count, 5, 9), settings | {"auto_pad": auto_pad}


@kind
def conv(d):
    (sizes, window), group, (ins, outs) = _window(d), d.pick(1, 1, 2, 3), d.numbers(1, 3, 2)
    if window["pads"] and d.chance(0.3):
        window["pads"] = d.numbers(0, 4, len(window["pads"]))
    x, w = d.fed([d.size(1, 2), ins * group, *sizes]), d.weights(outs * group, ins, *window["kernel_shape"])
    return d.add("Conv", x, w, *[d.weights(outs * group)] * d.chance(), group=group, **window)


@kind
def conv_transpose(d):
    (sizes, window), group, (ins, outs) = _window(d), d.pick(1, 1, 2, 3), d.numbers(1, 2, 2)
    if d.chance():
        window["output_padding"] = [d.number(0, stride - 1) for stride in window["strides"]]
    x, w = d.fed([d.size(1, 2), ins * group, *sizes]), d.weights(ins * group, outs, *window["kernel_shape"])
    return d.add("ConvTranspose", x, w, *[d.weights(outs * group)] * d.chance(), group=group, **window)


@kind
def pool(d):
    op = d.pick("MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool")
    sizes, window = _window(d, d.opset >= {"MaxPool": 10, "LpPool": 18, "AveragePool": 19}[op])
    if "SAME" in window["auto_pad"]:  # With longer strides, onnxruntime's padding is negative.
        window["strides"] = list(map(min, window["strides"], window["kernel_shape"]))
    if window["pads"] and (op != "LpPool" or d.opset >= 18):
        window["ceil_mode"] = d.number(0, 1)
    own = {"MaxPool": {"outputs": d.pick(1, 1, 2)}, "AveragePool": {"count_include_pad": d.number(0, 1)}}
    return d.add(op, d.fed([*d.shape(2, 1, 2), *sizes]), **window, **own.get(op, {"p": d.number(1, 3)}))


@kind
def pad(d):
    rank, mode = d.number(1, 4), d.pick("constant", "reflect", "edge", *["wrap"] * (d.opset >= 19))
    axes = d.axes(rank, d.number(1, rank)) if d.opset >= 18 and d.chance() else None
    pads = d.operand(d.numbers(-d.chance(), 2, 2 * (len(axes) if axes else rank)))
    value = d.operand(0.5, np.float32) if d.chance() else ""
    return d.add("Pad", d.fed(d.shape(rank, 5, 7)), pads, value, *([d.operand(axes)] if axes else []), mode=mode)


@kind
def slices(d):
    rank = d.number(1, 4)
    count, far = d.number(1, rank), 2**31 - 2
    starts, ends = ([d.pick(*d.numbers(-7, 7, 4), far, -far) for _ in range(count)] for _ in range(2))
    steps = [d.pick(1, 1, 2, 3, -1, -2) for _ in range(count)]
    operands = [starts, ends, d.axes(rank, count), steps][: d.pick(2, 3, 4, 4, 4)]
    return d.add("Slice", d.fed(d.shape(rank, 1, 6)), *map(d.operand, operands))


@kind
def resize(d):
    mode = d.pick("nearest", "linear", "cubic")
    count = 2 if mode == "cubic" else d.pick(1, 2, 2, 3) if mode == "nearest" else d.pick(2, 2, 3)
    coordinates = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    settings = {
        "coordinate_transformation_mode": d.pick(*coordinates, *["half_pixel_symmetric"] * (d.opset >= 19)),
        "nearest_mode": d.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
        "exclude_outside": d.number(0, mode == "cubic"),
        "antialias": d.pick(0, 0, 1) if d.opset >= 18 and mode != "nearest" else None,
    }
    x, nothing = d.fed([1, 2, *d.shape(count, 2, 8)]), d.constant([], np.float32)
    if d.chance():
        target = [d.operand([1, 1, *(d.pick(0.5, 0.75, 1, 1.5, 2, 2, 3, 4) for _ in range(count))], np.float32)]
    else:
        target = [nothing if d.opset < 13 else "", d.operand([1, 2, *d.numbers(1, 12, count)])]
    return d.add("Resize", x, nothing, *target, mode=mode, **settings)


@kind
def recurrent(d):
    op, direction = d.pick("RNN", "GRU", "LSTM"), d.pick("forward", "reverse", "bidirectional")
    steps, batch, width, hidden = d.size(*d.pick((1, 4), (17, 20))), d.size(1, 3), d.number(1, 4), d.pick(1, 3, 16)
    count, rows = 1 + (direction == "bidirectional"), hidden * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]

    def lengths(shape, run):
        return d.rng.integers(1, run.get(steps, steps), shape, endpoint=True)

    inputs = [d.fed([steps, batch, width]), d.weights(count, rows, width), d.weights(count, rows, hidden)]
    inputs.append(d.weights(count, 2 * rows) if d.chance() else "")
    inputs.append(d.fed([batch], np.int32, lengths) if d.chance(0.3) else "")
    inputs += [d.fed([count, batch, hidden]) if d.chance() else "" for _ in range(1 + (op == "LSTM"))]
    inputs += [d.weights(count, 3 * hidden)] if op == "LSTM" and d.chance(0.2) else []
    settings = {"clip": d.pick(None, None, None, 0.4), "linear_before_reset": d.number(0, 1) if op == "GRU" else None}
    return d.add(op, *inputs, outputs=2 + (op == "LSTM"), hidden_size=hidden, direction=direction, **settings)


@kind
def einsum(d):
    sizes, batch = dict(zip("abcde", d.shape(5, 1, 4), strict=True)), d.shape(d.pick(0, 0, 1, 2), 1, 3)
    terms = ["".join(d.rng.choice(list(sizes), d.number(1, 3), d.chance(0.2))) for _ in range(d.number(1, 3))]
    result = "".join(label for label in d.rng.permutation(sorted(set("".join(terms)))) if d.chance())
    dots, d.opset = "..." * bool(batch), max(d.opset, 12)
    equation = ",".join(dots + term for term in terms) + f"->{dots}{result}" * d.chance(0.8)
    return d.add("Einsum", *(d.fed([*batch, *map(sizes.get, term)]) for term in terms), equation=equation)


@kind
def reduction(d):
    op = d.pick("Sum", "Mean", "Prod", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp")
    rank, keeps = d.number(1, 5), d.number(0, 1)
    x, axes = d.fed(d.shape(rank, 1, 4)), d.axes(rank, d.number(0, rank))
    if d.chance(0.2):
        return d.add(d.pick("ArgMax", "ArgMin"), x, axis=d.axes(rank, 1)[0], keepdims=keeps)
    if d.opset < (13 if op == "Sum" else 18):
        return d.add(f"Reduce{op}", x, axes=axes or None, keepdims=keeps)
    return d.add(f"Reduce{op}", x, d.operand(axes) if axes else "", keepdims=keeps, noop_with_empty_axes=d.number(0, 1))


@kind
def split(d):
    shape, parts = d.shape(rank := d.number(1, 4)), d.numbers(0, 3, d.number(2, 3))
    (axis,) = d.axes(rank, 1)
    if d.opset >= 18 and d.chance():
        shape[axis] = d.size(5, 9)
        return d.add("Split", d.fed(shape), axis=axis, num_outputs=len(parts), outputs=len(parts))
    shape[axis] = sum(parts)
    if d.opset < 13:
        return d.add("Split", d.fed(shape), axis=axis, split=parts, outputs=len(parts))
    return d.add("Split", d.fed(shape), d.operand(parts), axis=axis, outputs=len(parts))


@kind
def reshape(d):
    x = d.fed([*d.shape(rank := d.number(1, 3)), 6])
    x = d.add("Transpose", x, perm=[*map(int, d.rng.permutation(rank)), rank])
    sizes = [*[0] * d.number(0, rank), *map(int, d.rng.permutation([-1, d.pick(1, 3), d.pick(1, 2)]))]
    y = d.add("Reshape", x, d.operand(sizes))
    flat = d.add("Flatten", y, axis=d.number(-len(sizes), len(sizes)))
    return [y, flat, d.add("Reshape", d.add("Relu", flat), d.add("Shape", x))]


@kind
def where(d):
    shape = d.shape(d.number(1, 4))
    condition, a, b = ([d.pick(size, size, 1) for size in shape[d.number(0, len(shape)) :]] for _ in range(3))
    mask = d.fed(condition, bool, lambda shape, _: d.rng.random(shape) < 0.5)
    return d.add("Where", mask, d.fed(a), d.pick(d.fed(b), d.weights()))


@kind
def gather(d):
    shape = d.shape(rank := d.number(1, 4))
    x, (axis,) = d.fed(shape), d.axes(rank, 1)
    if d.chance(0.3):
        return d.add("Gather", x, d.indices(d.shape(d.number(0, 2)), shape[axis]), axis=axis)
    if d.chance():
        sizes = [d.size() if place == axis % rank else d.pick(size, size, 1) for place, size in enumerate(shape)]
        return d.add("GatherElements", x, d.indices(sizes, shape[axis]), axis=axis)
    batch = d.number(0, rank - 1) if d.opset >= 12 else 0
    rows = [*shape[:batch], *d.shape(d.number(0, 2)), 1]
    indices = d.add("Concat", *(d.indices(rows, size) for size in shape[batch : d.number(batch + 1, rank)]), axis=-1)
    return d.add("GatherND", x, indices, batch_dims=batch or None)


@kind
def scatter(d):
    shape, reduction = (
        d.shape(rank := d.number(1, 3)),
        d.pick(None, "add", "mul", "max", "min") if d.opset >= 18 else None,
    )
    x, (axis,), count = d.fed(shape), d.axes(rank, 1), d.size(1, 20) if reduction else 1  # Else repeats are undefined.
    if d.chance():
        sizes = [count if place == axis % rank else d.pick(size, size, 1) for place, size in enumerate(shape)]
        return d.add("ScatterElements", x, d.indices(sizes, shape[axis]), d.fed(sizes), axis=axis, reduction=reduction)
    depth = d.number(1, rank)
    indices = d.add("Concat", *(d.indices([count, 1], size) for size in shape[:depth]), axis=-1)
    return d.add("ScatterND", x, indices, d.fed([count, *shape[depth:]]), reduction=reduction)


@kind
def grid_sample(d):
    d.opset = max(d.opset, 16)
    mode = d.pick("nearest", *(["linear", "cubic"] if d.opset >= 20 else ["bilinear", "bicubic"]))
    batch, count = d.size(1, 2), d.pick(2, 3) if d.opset >= 20 and mode != "cubic" else 2
    grid = d.fed([batch, *d.shape(count), count], make=lambda shape, _: d.rng.uniform(-3, 3, shape))
    settings = {"padding_mode": d.pick("zeros", "border", "reflection"), "align_corners": d.number(0, 1)}
    return d.add("GridSample", d.fed([batch, d.size(), *d.shape(count, 2, 6)]), grid, mode=mode, **settings)


@kind
def roi_align(d):
    def boxes(shape, _):
        return d.rng.uniform(-2, 8, (shape[0], 2, 2)).cumsum(1).reshape(shape).clip(-3)

    d.opset = min(d.opset, 21)  # onnxruntime has no later kernel.
    count, mode = d.size(1, 4), d.pick("half_pixel", "output_half_pixel") if d.opset >= 16 else None
    images = d.fed([count], np.int64, lambda shape, _: d.rng.integers(2, size=shape))
    return d.add(
        "RoiAlign", d.fed([2, *d.shape(3, 2, 8)]), d.fed([count, 4], make=boxes), images,
        mode=d.pick("avg", "avg", "max"), output_height=d.number(1, 3), output_width=d.number(1, 3),
        sampling_ratio=d.number(0, 2), spatial_scale=d.pick(1.0, 0.5), coordinate_transformation_mode=mode,
    )  # fmt: skip


@kind
def unique(d):
    rank = d.number(1, 3)
    x = d.fed(d.shape(rank, 1, 4), d.pick(np.float32, np.int64), lambda shape, _: d.rng.integers(-1, 2, shape))
    return d.add("Unique", x, outputs=4, sorted=d.number(0, 1), axis=d.pick(None, *d.axes(rank, 1)))


@kind
def control(d):
    shape = d.shape(2, 1, 3)
    x = d.fed(shape)
    return _nested(d, x, [x], shape, d.number(1, 3))


def _nested(d, x, visible, shape, depth):
    """A tensor of the same shape as `x`, from branches and loops that read those around them."""

    def inner(y):
        return _nested(d, y, [*visible, y], shape, depth - 1)

    def is_above(y, limit):
        return d.add("Greater", d.add("ReduceMean", y, keepdims=0), d.constant(limit, np.float32))

    def trip(index, goes_on, y):
        y = d.add("Add", inner(y), d.add("Cast", index, to=TensorProto.FLOAT))
        return [d.add("Not", is_above(y, 2.5)) if has_test else goes_on, y, d.add("Sin", y)]

    def row_step(y, row):
        return [y := d.add("Add", inner(y), row), d.add("Sin", y)]

    if not depth:
        return d.add("Tanh", d.add(d.pick("Add", "Sub", "Mul"), x, d.pick(*visible)))
    form, has_test, tensor = d.pick("If", "Loop", "Scan"), d.chance(), (TensorProto.FLOAT, shape)
    flag = TensorProto.BOOL, []
    if form == "If":
        sides = {
            name: d.graph([], [tensor], lambda: [inner(x) if d.chance(0.8) else x])
            for name in ("then_branch", "else_branch")
        }
        return d.add("If", is_above(x, 0), **sides)
    if form == "Loop":
        body = d.graph([(TensorProto.INT64, []), flag, tensor], [flag, tensor, tensor], trip)
        condition = d.constant(True, bool) if has_test or d.chance() else ""
        y, rows = d.add("Loop", d.operand(d.pick(1, 2, 3, 18)), condition, x, body=body, outputs=2)
    else:
        directions = {name: [d.number(0, 1)] for name in ("scan_input_directions", "scan_output_directions")}
        body, source = d.graph([tensor] * 2, [tensor] * 2, row_step), d.fed([d.size(*d.pick((1, 3), (17, 18))), *shape])
        y, rows = d.add("Scan", x, source, body=body, num_scan_inputs=1, outputs=2, **directions)
    return d.add("Mul", d.add("Tanh", y), d.add("Gather", rows, d.constant(0)))
