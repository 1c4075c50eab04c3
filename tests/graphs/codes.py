"""Dtypes, and the numbers that stand for things in a file."""

import numpy as np

F32, I32, I8, BOOL = map(np.dtype, (np.float32, np.int32, np.int8, bool))
TYPE_CODES = {F32: 43, I32: 34, I8: 32, BOOL: 30}

RELU, SIGMOID, RELU6, ELU, LEAKY_RELU, ABS, RELU1, SOFTSIGN, SOFTPLUS, TANH = range(1, 11)
SELU, HSWISH, HSIGMOID, THRESHOLD_RELU, LINEAR, HARD_TANH, SIGN, SWISH, GELU, FAST_GELU = range(11, 21)

MEAN, MAX, MIN, PRODUCT, SUM, SUM_OF_SQUARES, SUM_OF_SIZES, ALL, L2, L1, LOG_SUM, LOG_SUM_EXP = range(12)

QUANTIZED_WEIGHTS, QUANTIZED_WHOLLY = 4, 5

FAR = 2**31 - 1  # A bound of a slice that means the end.
