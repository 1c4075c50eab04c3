"""See what the simplifier makes of a model, and check that its results stay."""

import pytest

import dotms
from dotms._interpreter import runner_of
from dotms._ops.fused import Chain, Fused, Regroup, RmsNorm
from dotms._ops.math.activation import Activation
from support.trial import INSTRUCTION_SETS, Trial

SIZINGS = ("static", "dynamic", "resized")


class Sample(Trial):
    def __init__(self, sizing="static", seed=0):
        super().__init__(seed)
        self.sizing = sizing

    def flexible(self, *shape, axes=(0,)):
        """A random input whose sizes on these axes the file gives rightly, leaves open or gives wrongly."""
        declared = list(shape)
        for axis in axes:
            declared[axis] = {"static": shape[axis], "dynamic": -1, "resized": shape[axis] + 1}[self.sizing]
        return self.feed(self.normal(*shape), declared)

    def simplified(self, *outputs, tolerance=2e-5, chains=False):
        """The names of the nodes that remain. With `chains`, the links of a chain come as one list."""
        self.check(*outputs, setups=[(INSTRUCTION_SETS[-1], 1)], allow_numpy=True, tolerance=tolerance)
        runner = runner_of(dotms.Interpreter(self.build(*outputs), backend="native", threads=1))
        names = []
        for node in runner.planner.version(tuple(x.shape for x in self.feeds)).graph.nodes:
            links = [_describe(link.op) for link in node.op.links] if isinstance(node.op, Chain) else None
            names += [links] if links and chains else links or [_describe(node.op)]
        return names

    def assert_refused(self, *outputs):
        """Both backends raise the same kind of error."""
        kinds = []
        for backend in ("numpy", "native"):
            with pytest.raises(dotms.Error) as raised:
                dotms.Interpreter(self.build(*outputs), backend=backend).run(self.feeds)
            kinds.append(raised.type)
        assert kinds[0] is kinds[1]


def _describe(op):
    """Such as "Conv2D+residual+RELU"."""
    if isinstance(op, Activation):
        return op.activation_type.name + "_TANH" * op.approximate
    if isinstance(op, Regroup | RmsNorm):
        return type(op).__name__
    if not isinstance(op, Fused):
        return op.name.removesuffix("Fusion")
    ending = "+PRELU" if op.has_slopes else f"+{_describe(op.activation)}" if op.activation else ""
    return _describe(op.op) + "+residual" * op.has_residual + ending
