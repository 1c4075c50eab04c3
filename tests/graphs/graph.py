"""A graph as data, so that it can be written as a model, run node by node, and cut down."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import numpy as np

import dotms
from graphs.codes import F32, I32, QUANTIZED_WEIGHTS, QUANTIZED_WHOLLY, TYPE_CODES
from support.builder import Builder

MAX_MEMORY = 2**29


def reference(model, precision="float32"):
    return dotms.Interpreter(model, backend="numpy", max_memory=MAX_MEMORY, precision=precision)


@dataclass(eq=False)
class Tensor:
    dtype: np.dtype = F32
    value: np.ndarray | None = None  # Of a constant.
    quant: list | None = None  # Pairs of scale and zero point.
    declared: tuple = ()  # The shape that the file gives an input.
    is_exact: bool = False  # Discontinuous operators read it, so it gets neither noise nor NaN.
    quantizer: "Node | None" = field(default=None, repr=False)  # The DynamicQuant whose scales its readers need.


@dataclass(eq=False)
class Node:
    op: str
    inputs: list
    outputs: list
    attributes: dict
    _net: dotms.Interpreter | None = field(default=None, init=False)

    def reads(self):
        return self.inputs

    def emit(self, g, handles, _stack):
        for t in self.inputs:
            if t not in handles:
                handles[t] = g.constant(t.value, quant=t.quant)
        made = [g.tensor(f"t{len(g.tensors)}", dtype=t.dtype, quant=t.quant) for t in self.outputs]
        has_quantized_weights = any(t.quant and t.value is not None for t in self.inputs)
        kind = QUANTIZED_WHOLLY if self.outputs[0].quant else QUANTIZED_WEIGHTS if has_quantized_weights else 0
        g.node(self.op, *map(handles.get, self.inputs), outputs=made, quant_type=kind, **self.attributes)
        handles.update(zip(self.outputs, made, strict=True))

    def evaluate(self, values, noise=None):
        """Add the results to `values`. The node runs as a model of its own, where nothing can be fused with it."""
        quantizers = [t.quantizer for t in dict.fromkeys(self.inputs) if t.quantizer]
        read = [*(t for t in self.inputs if not t.quantizer), *(t for node in quantizers for t in node.inputs)]
        fed = [t for t in dict.fromkeys(read) if t.value is None]
        if self._net is None:
            g = Builder()
            handles = {t: g.input(f"x{i}", (-2,), values[t].dtype, quant=t.quant) for i, t in enumerate(fed)}
            for node in (*quantizers, self):
                node.emit(g, handles, None)
            self._net = reference(g.build(*map(handles.get, self.outputs)))
        for t, y in zip(self.outputs, self._net.run([values[t] for t in fed]), strict=True):
            values[t] = noise(y, t, self.op) if noise else y
            t.quantizer = self if self.op == "DynamicQuant" else None

    def lines(self, name):
        arguments = [*map(name, self.inputs), *(f"{key}={value}" for key, value in self.attributes.items() if value)]
        yield f"{', '.join(map(name, self.outputs))} = {self.op}({', '.join(arguments)})"


@dataclass
class Carried:
    """The body reads `current`, which is `start` on the first trip and then the last trip's `following`."""

    start: Tensor
    current: Tensor
    following: Tensor
    final: Tensor = field(default_factory=Tensor)


@dataclass
class Scanned:
    """The body reads `row`, which is `rows[counter]`, out of a tensor list."""

    rows: Tensor
    row: Tensor


@dataclass
class Collected:
    """The body's `row` goes through a tensor list to `rows[counter]`."""

    row: Tensor
    element_shape: list | int  # As the list operators take it: -1 for an open size, or for the whole.
    rows: Tensor = field(default_factory=Tensor)


@dataclass(eq=False)
class Loop:
    """Runs `body` with `counter` at each of `range(trips)`, upward or downward."""

    trips: Tensor
    counter: Tensor
    counts_up: bool
    body: list
    carried: list
    scanned: list
    collected: list
    op = "Loop"

    @property
    def outputs(self):
        return [*(c.final for c in self.carried), *(c.rows for c in self.collected)]

    def reads(self):
        inner = {self.counter, *(c.current for c in self.carried), *(s.row for s in self.scanned)}
        inner.update(t for node in self.body for t in node.outputs)
        read = [self.trips, *(s.rows for s in self.scanned), *(c.row for c in self.collected)]
        read += [t for c in self.carried for t in (c.start, c.following)]
        read += [t for node in self.body for t in node.reads()]
        return [t for t in read if t not in inner]

    def emit(self, g, handles, stack):
        """As converters write it: a test, a body, and a subgraph that `stack` keeps open for all that follows."""
        test, body, after = (g.declare_subgraph() for _ in range(3))
        trips, float32, count = handles[self.trips], TYPE_CODES[F32], len(self.carried)
        start = [g.constant(0) if self.counts_up else trips, trips, *(handles[c.start] for c in self.carried)]
        start += [g.TensorListReserve(c.element_shape, trips, element_dtype=float32) for c in self.collected]
        start += [g.TensorListFromTensor(handles[s.rows], -1) for s in self.scanned]

        def parts(state):
            lists = state[2 + count :]
            return *state[:2], state[2 : 2 + count], lists[: len(self.collected)], lists[len(self.collected) :]

        g.returns(g.Call(g.PartialFusion(*start, sub_graph_index=test)))
        with g.define(test, len(start)) as state:
            goes_on = g.Less(*state[:2]) if self.counts_up else g.Greater(state[0], 0)
            g.returns(g.Call(g.Switch(goes_on, *(g.PartialFusion(*state, sub_graph_index=i) for i in (body, after)))))
        with g.define(body, len(start)) as state, ExitStack() as inner_stack:
            i, limit, currents, written, read = parts(state)
            counter = i if self.counts_up else g.SubFusion(i, 1)
            inner = handles | dict(zip((c.current for c in self.carried), currents, strict=True))
            inner[self.counter] = counter
            for s, items in zip(self.scanned, read, strict=True):
                inner[s.row] = g.TensorListGetItem(items, counter, -1, element_dtype=float32)
            for node in self.body:
                node.emit(g, inner, inner_stack)
            following = [g.AddFusion(i, 1) if self.counts_up else counter, limit]
            following += [inner[c.following] for c in self.carried]
            for c, items in zip(self.collected, written, strict=True):
                following.append(g.TensorListSetItem(items, counter, inner[c.row]))
            g.returns(g.Call(g.PartialFusion(*following, *read, sub_graph_index=test)))
        _, _, finals, written, _ = parts(stack.enter_context(g.define(after, len(start))))
        for c, items in zip(self.collected, written, strict=True):
            finals.append(g.TensorListStack(items, c.element_shape, num_elements=-1, element_dtype=float32))
        handles.update(zip(self.outputs, finals, strict=True))

    def evaluate(self, values, noise=None):
        state, trips = [values[c.start] for c in self.carried], int(values[self.trips])
        written = [[None] * trips for _ in self.collected]
        for i in range(trips)[:: 1 if self.counts_up else -1]:
            values[self.counter] = np.array(i, I32)
            values.update(zip((c.current for c in self.carried), state, strict=True))
            values.update({s.row: np.asarray(values[s.rows][i]) for s in self.scanned})
            for node in self.body:
                node.evaluate(values, noise)
            state = [values[c.following] for c in self.carried]
            for c, rows in zip(self.collected, written, strict=True):
                rows[i] = values[c.row]
        values.update(zip(self.outputs, [*state, *map(_stacked, self.collected, written)], strict=True))

    def lines(self, name):
        yield f"for {name(self.counter)} in range({name(self.trips)}){'' if self.counts_up else '[::-1]'}:"
        yield from (f"  {name(c.current)} = {name(c.start)}, then {name(c.following)}" for c in self.carried)
        yield from (f"  {name(s.row)} = {name(s.rows)}[{name(self.counter)}]" for s in self.scanned)
        yield from (f"  {line}" for node in self.body for line in node.lines(name))
        yield from (f"  {name(c.rows)}[{name(self.counter)}] = {name(c.row)}" for c in self.collected)
        yield from (f"{name(c.final)} = the last {name(c.following)}" for c in self.carried)


def _stacked(collected, rows):
    if not rows and -1 not in np.ravel(collected.element_shape):
        return np.zeros((0, *collected.element_shape), F32)
    if len({row.shape for row in rows}) != 1:
        raise dotms.InputError("the rows have no one shape")
    return np.stack(rows)


def needed_nodes(nodes, outputs, given=()):
    """Those that lead to the outputs, unless their results are given. Also the tensors that they need."""
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if needed & set(node.outputs) and not all(t in given for t in node.outputs):
            kept.insert(0, node)
            needed.update(node.reads())
    return kept, needed


@dataclass
class Case:
    nodes: list
    outputs: list
    runs: list  # Each maps the inputs to arrays.
    settings: tuple  # Pairs of a number of threads and the highest instruction set.
    precision: str = "float32"

    def pruned(self):
        nodes, needed = needed_nodes(self.nodes, self.outputs, self.runs[0])
        return replace(self, nodes=nodes, runs=[{t: x for t, x in run.items() if t in needed} for run in self.runs])

    def model(self):
        g = Builder()
        handles = {t: g.input(f"x{i}", t.declared, t.dtype, quant=t.quant) for i, t in enumerate(self.runs[0])}
        with ExitStack() as stack:
            for node in self.nodes:
                node.emit(g, handles, stack)
            g.returns(*(results := [handles[t] for t in self.outputs]))
        return g.build(*results)

    def evaluate(self, run, noise=None):
        """Every tensor's value. `noise(array, tensor, op)` may disturb each; an input has no op."""
        values = {t: noise(x, t, None) if noise else x for t, x in run.items()}
        for node in self.nodes:
            node.evaluate(values, noise)
        return values

    def listing(self):
        names = {t: f"x{i}" for i, t in enumerate(self.runs[0])}

        def name(t):
            if t.value is not None:
                return str(t.value.tolist()) if t.value.size <= 8 else f"{t.value.dtype}{list(t.value.shape)}"
            return names.setdefault(t, f"t{len(names)}")

        lines = [f"{names[t]} {t.dtype}{list(t.declared)}: {[run[t].shape for run in self.runs]}" for t in self.runs[0]]
        lines += [line for node in self.nodes for line in node.lines(name)]
        return [*lines, f"outputs {', '.join(map(name, self.outputs))}"]
