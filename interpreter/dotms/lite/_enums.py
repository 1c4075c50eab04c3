"""The enums of `mindspore_lite`. `DataType` has the numbers that files use."""

from enum import Enum


class ModelType(Enum):
    """The kind of a model file. dotms goes by the file's bytes instead."""

    MINDIR = 0
    MINDIR_LITE = 4


class DataType(Enum):
    """The type of a tensor's elements."""

    UNKNOWN = 0
    BOOL = 30
    INT8 = 32
    INT16 = 33
    INT32 = 34
    INT64 = 35
    UINT8 = 37
    UINT16 = 38
    UINT32 = 39
    UINT64 = 40
    FLOAT16 = 42
    FLOAT32 = 43
    FLOAT64 = 44
    INVALID = 2147483647
