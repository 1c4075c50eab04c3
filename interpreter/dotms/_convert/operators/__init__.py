"""One function for each ONNX operator. Importing this registers them all."""

from dotms._convert.operators import (  # noqa: F401
    arrays,
    bits,
    control,
    convolution,
    elementwise,
    indexing,
    linear,
    normalization,
    pooling,
    recurrent,
    reductions,
    resampling,
    sampling,
    signals,
)
