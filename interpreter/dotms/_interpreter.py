"""Run a model."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from dotms._dtypes import Array
from dotms._errors import InvalidModelError
from dotms._execute import execute
from dotms._inputs import Inputs, blame_shapes, check_shape, convert_inputs
from dotms._model import Model, load
from dotms._outputs import Outputs
from dotms._prepare.support import require_supported
from dotms._read.file import ModelSource
from dotms._run_state import RunState
from dotms._schedule.planner import Planner
from dotms._schedule.steps import Backend


class Interpreter:
    def __init__(
        self,
        model: Model | ModelSource,
        *,
        threads: int | None = None,
        backend: Literal["auto", "native", "numpy"] = "auto",
        max_memory: int = 8 * 2**30,
        timeout: float | None = None,
    ) -> None:
        self.model = model if isinstance(model, Model) else load(model)
        require_supported(self.model._graph)
        self._graph = self.model._prepared
        self._planner = Planner(self._graph, Backend(max_memory))
        self._timeout = timeout

    def run(self, inputs: Inputs, outputs: Sequence[str] | None = None) -> Outputs:
        graph = self._graph
        arrays = convert_inputs(inputs, graph.inputs)
        for tensor, array in zip(graph.inputs, arrays, strict=True):
            check_shape(tensor, array.shape)
        try:
            results = execute(self._planner, arrays, RunState(self._timeout))
        except InvalidModelError as error:
            raise blame_shapes(error, graph.inputs, [array.shape for array in arrays]) from None
        fresh: list[Array] = [np.array(result, order="C") for result in results]
        return Outputs(tuple(tensor.name for tensor in graph.outputs), fresh)
