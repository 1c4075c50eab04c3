"""Run a model."""

import functools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from dotms._errors import InputError, UnsupportedError
from dotms._infer.inputs import input_facts
from dotms._ir.dtypes import Array
from dotms._ir.graph import Node
from dotms._ir.limits import DEFAULT_MAX_MEMORY
from dotms._ir.tensor import Tensor
from dotms._ir.values import Value
from dotms._model import Model, editable_graph, load, prepared_graph, stored_graph
from dotms._ops.supplied import Supplied
from dotms._prepare import require_supported
from dotms._prepare.precision.simulation import round_constants
from dotms._read.file import ModelSource
from dotms._runtime.backend import Backend, NumpyBackend
from dotms._runtime.cache import BoundedCache
from dotms._runtime.inputs import Inputs, convert_inputs, dequantize_output, in_order, quantize_input
from dotms._runtime.observe import find_tensors, watching
from dotms._runtime.outputs import Outputs
from dotms._runtime.runner import Runner
from dotms._system import usable_cores

_MOST_THREADS = 1024
_MOST_SELECTIONS = 8
_NO_CORE = "dotms was installed without its C core, probably for want of a C compiler"


class Interpreter:
    """Runs one model. Threads may share it; it can be pickled, and used after a fork.

    `threads` defaults to the usable cores. `backend` is "native", "numpy" (the plain reference), or "auto": native
    if the C core was built. `max_memory` is in bytes, and `timeout` in seconds per run. A model that cannot run
    raises `UnsupportedError`.

    `custom` maps types of Custom nodes to functions, which take the node's input arrays and return an array or a
    tuple of them. One with a parameter named `attributes` also gets the node's attributes, as bytes by name.

    `precision="float16"` simulates the mode that phones usually run in: inputs, weights and each node's results are
    rounded to float16, and overflow to infinity. The arrays that go in and come out keep their dtypes.
    """

    def __init__(
        self,
        model: Model | ModelSource,
        *,
        threads: int | None = None,
        backend: Literal["auto", "native", "numpy"] = "auto",
        max_memory: int = DEFAULT_MAX_MEMORY,
        timeout: float | None = None,
        custom: Mapping[str, Callable[..., Any]] | None = None,
        precision: Literal["float32", "float16"] = "float32",
    ) -> None:
        _check_options(threads, backend, max_memory, timeout, precision)
        kernels = _checked_kernels(custom)
        self._options = {
            "threads": threads,
            "backend": backend,
            "max_memory": max_memory,
            "timeout": timeout,
            "custom": kernels,
            "precision": precision,
        }
        self._model = model if isinstance(model, Model) else load(model, max_memory=max_memory)
        runnable = _with_kernels(self._model, kernels) if kernels else self._model
        require_supported(stored_graph(runnable))
        graph = prepared_graph(runnable)
        input_facts(graph.inputs, [tensor.dims for tensor in graph.inputs])  # Refuses inputs of no known type.
        in_float16, engine = precision == "float16", _make_backend(backend, threads or usable_cores(), int(max_memory))
        self._runner = Runner(round_constants(graph) if in_float16 else graph, engine, timeout, in_float16=in_float16)
        self._names = tuple(tensor.name for tensor in graph.outputs)
        self._selections = BoundedCache[tuple[tuple[Tensor, ...], Runner]](_MOST_SELECTIONS)

    def __reduce__(self) -> tuple[Callable[[Model], "Interpreter"], tuple[Model]]:
        return functools.partial(Interpreter, **self._options), (self._model,)  # type: ignore[arg-type]

    @property
    def model(self) -> Model:
        """The model that it runs."""
        return self._model

    @property
    def backend(self) -> Literal["native", "numpy"]:
        """The backend in use."""
        return self._runner.backend.name

    @property
    def threads(self) -> int:
        """Those of the C core; 1 on the NumPy backend."""
        return self._runner.backend.threads

    @property
    def precision(self) -> Literal["float32", "float16"]:
        """What floats are rounded to between nodes."""
        return "float16" if self._runner.in_float16 else "float32"

    def run(self, inputs: Inputs, outputs: Sequence[str] | None = None, *, quantize: bool = False) -> Outputs:
        """Run on arrays given in the file's order or by name. Shapes follow the arrays.

        `outputs` names other tensors, or their nodes, to return instead; one inside a loop gives its last value.
        With `quantize`, floats are quantized for quantized inputs, and quantized outputs come back as floats.
        Arrays that do not suit the model raise `InputError`, and passing a limit raises `LimitError`.
        """
        graph = self._runner.graph
        if quantize:
            inputs = list(map(quantize_input, in_order(inputs, graph.inputs), graph.inputs))
        arrays = convert_inputs(inputs, graph.inputs)
        if outputs is None:
            names, tensors, results = self._names, graph.outputs, self._runner.run(arrays)
        else:
            names = (outputs,) if isinstance(outputs, str) else tuple(outputs)
            tensors, results = self._run_selection(names, arrays)
        return Outputs(names, list(map(dequantize_output, results, tensors)) if quantize else results)

    def _run_selection(self, names: tuple[str, ...], arrays: list[Array]) -> tuple[tuple[Tensor, ...], list[Array]]:
        graph = self._runner.graph
        tensors, runner = self._selections.get(names) or self._selections.add(names, self._select(names))
        if len(graph.subgraphs) == 1:
            return tensors, runner.run(arrays)
        values: dict[Tensor, Value] = {tensor: tensor.value for tensor in tensors if tensor.value is not None}
        results = runner.run(arrays, observer=lambda key, value: values.__setitem__(tensors[key], value))
        values.update(zip(graph.outputs, results, strict=True))
        if missing := [tensor.name for tensor in tensors if tensor not in values]:
            raise InputError(f"tensor {missing[0]!r} got no value: with these inputs, its subgraph did not run")
        taken = set(map(id, arrays))
        return tensors, [runner.fresh(values[tensor], taken) for tensor in tensors]

    def _select(self, names: tuple[str, ...]) -> tuple[tuple[Tensor, ...], Runner]:
        graph = self._runner.graph
        if not all(isinstance(name, str) for name in names):
            raise InputError(f"outputs must be a list of names, not {list(names)!r}")
        tensors = find_tensors(graph, names)
        if len(graph.subgraphs) > 1:
            return tensors, self._runner.with_graph(watching(graph, tensors))
        narrowed = replace(graph, outputs=tensors, subgraphs=(replace(graph.subgraphs[0], outputs=tensors),))
        return tensors, self._runner.with_graph(narrowed)


def instruction_set() -> str | None:
    """The instruction set that a new Interpreter's C core would use, such as "avx2". None if there is no core."""
    try:
        from dotms._native.machine import instruction_set_name
    except ImportError:
        return None
    return instruction_set_name()


def runner_of(interpreter: Interpreter) -> Runner:
    """The tools' one way to see an interpreter's graph and limits, and to run it with an observer or a recording."""
    return interpreter._runner


def _check_options(threads: Any, backend: Any, max_memory: Any, timeout: Any, precision: Any) -> None:
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= _MOST_THREADS):
        raise InputError(f"threads must be a whole number from 1 to {_MOST_THREADS}, not {threads!r}")
    if backend not in ("auto", "native", "numpy"):
        raise InputError(f"backend must be 'auto', 'native' or 'numpy', not {backend!r}")
    if not (isinstance(max_memory, int | float) and 0 < max_memory < math.inf):
        raise InputError(f"max_memory must be a positive number of bytes, not {max_memory!r}")
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise InputError(f"timeout must be a positive number of seconds, not {timeout!r}")
    if not isinstance(precision, str) or precision not in ("float32", "float16"):
        raise InputError(f"precision must be 'float32' or 'float16', not {precision!r}")


def _checked_kernels(custom: Any) -> dict[str, Callable[..., Any]]:
    if custom is not None and not isinstance(custom, Mapping):
        raise InputError(f"custom must map types of Custom nodes to functions, not be {custom!r}")
    kernels = dict(custom or {})
    for kind, kernel in kernels.items():
        if not (isinstance(kind, str) and callable(kernel)):
            raise InputError(f"custom must map types of Custom nodes to functions, not {kind!r} to {kernel!r}")
        if (infer := getattr(kernel, "infer", None)) is not None and not callable(infer):
            raise InputError(f"in custom, the `infer` for {kind!r} must be a function, not {infer!r}")
    return kernels


def _with_kernels(model: Model, kernels: Mapping[str, Callable[..., Any]]) -> Model:
    """It starts from the file's graph, so that a kernel can also stand in for a built-in type."""
    from dotms._write.primitives import attributes_of

    def supplied(node: Node) -> list[Node]:
        fields = attributes_of(node.op) if node.op.name == "Custom" else {}
        kind = fields.get("type") or ""
        if "attr" not in fields or kind not in kernels or any(tensor.is_opaque for tensor in node.inputs):
            return [node]
        return [replace(node, op=Supplied.of(kind, kernels[kind], fields["attr"], len(node.outputs)))]

    graph = editable_graph(model).with_nodes(supplied)
    return Model(graph) if any(isinstance(node.op, Supplied) for node in graph.nodes) else model


def _make_backend(name: str, threads: int, max_memory: int) -> Backend:
    if name == "numpy":
        return NumpyBackend(max_memory)
    try:
        from dotms._native.backend import NativeBackend
    except ImportError:
        if name == "native":
            raise UnsupportedError(f"the native backend is not available: {_NO_CORE}") from None
        warnings.warn(f"{_NO_CORE}; running on NumPy, which is slower", RuntimeWarning, stacklevel=3)
        return NumpyBackend(max_memory)
    return NativeBackend(threads, max_memory)
