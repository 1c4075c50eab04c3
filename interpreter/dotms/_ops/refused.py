"""The primitives that are refused by name: those of training graphs, and those that span several devices."""

from typing import NoReturn

from dotms._errors import UnsupportedError
from dotms._ir.graph import Schema
from dotms._ops.registry import Source, populates

_IN_BOTH = """
    ActivationGrad Adam AddGrad ApplyMomentum Assign AssignAdd BinaryCrossEntropy BinaryCrossEntropyGrad
    DeConv2DGradFilter DivGrad DropoutGrad FlattenGrad LogGrad MaximumGrad MinimumGrad MulGrad NegGrad PowerGrad
    SigmoidCrossEntropyWithLogits SigmoidCrossEntropyWithLogitsGrad SmoothL1Loss SmoothL1LossGrad SubGrad
"""
_IN_ONE: dict[Schema, str] = {
    "current": """
        AbsGrad AdamWeightDecay AvgPoolGrad BatchNormGrad BiasAddGrad Conv2DBackpropFilterFusion
        Conv2DBackpropInputFusion LayerNormGrad LSTMGrad LSTMGradData LSTMGradWeight MaxPoolGrad NLLLossGrad
        ResizeGrad RsqrtGrad SGD SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits SqrtGrad
        StridedSliceGrad
    """,
    "v0": """
        BiasGrad BNGrad Conv2DGradFilter Conv2DGradInput GroupConv2DGradInput PoolingGrad Sgd SoftmaxCrossEntropy
        SparseSoftmaxCrossEntropy
    """,
}


def _refuse_training(source: Source) -> NoReturn:
    raise UnsupportedError("it belongs to a training graph; export the model for inference")


for _schema, _names in _IN_ONE.items():
    for _name in (_IN_BOTH + _names).split():
        populates(_schema, _name)(_refuse_training)


@populates("current", "AllGather")
@populates("current", "ReduceScatter")
def _refuse_collective(source: Source) -> NoReturn:
    raise UnsupportedError("it exchanges data among several devices, and dotms runs on one")
