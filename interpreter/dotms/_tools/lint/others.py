"""Generators, detection, strings and the rest."""

import numpy as np

from dotms._tools.lint.rule import BOTH, ONLY_2_0, ONLY_2_7, READ, SEEN, Family
from dotms._tools.lint.site import Site

family = Family("Generators, detection, strings and the rest")

family.note("AllGather", "Joins copies of its input", "Unsupported: it needs several devices")
family.note(
    "Assert",
    "Outputs hold nothing",
    "Each output is a true scalar; a false condition is an `InputError`",
    evidence=SEEN,
)
family.note("ConstantOfShape", "A value beyond the integer type is undefined", "It saturates; NaN is an error")
family.note("CustomPredict", "Ties are in no set order", "The lower label comes first")
family.note("Rank", "Takes floats only", "Any dtype; int32 for a bool or string input")
family.note("SkipGram", "Unbounded output; reads past an empty string", "`LimitError` beyond 128 MiB; no grams")


@family.refuses(
    "Custom", "`MaskedFill` takes equal shapes only", "The mask broadcasts", "Broadcast the mask first", evidence=READ
)
def masked_fill_shapes(s: Site) -> object:
    return s["type"] == "MaskedFill" and s.x.sizes != s.input(1).sizes


@family.differs("FillV2", "Takes its value from the shape input", "Takes it from input 1", "Use Fill", ONLY_2_7, READ)
def fill_v2(s: Site) -> object:
    return True


@family.refuses(
    "HashtableLookup",
    "Takes only string values and ascending keys",
    "Any values, keys in any order",
    "Sort the table, or use Gather",
)
def hashtable_form(s: Site) -> object:
    return s.input(2).dtype.kind != "O" or (np.diff(s.ints(1)) < 0).any()


@family.refuses("LshProjection", "Fails without weights", "Weights default to 1", "Give weights of 1", ONLY_2_0)
def lsh_weights(s: Site) -> object:
    return s.count < 3


@family.differs(
    "NonMaxSuppression",
    "The maximum limits the total over all batches and classes",
    "It limits each batch and class",
    "Use one node per class, or raise the maximum",
)
def nms_total(s: Site) -> object:
    return s.count > 2 and s.input(1).rank == 3 and s.y.sizes[0] > s.number(2)


@family.differs(
    "PriorBox",
    "Ignores `clip`, and reads the sizes `[4, 6]` as `[4, 0]`",
    "Clips (the default in v0); reads every size",
    "Store the boxes as a constant",
)
def prior_box(s: Site) -> object:
    return len(s["min_sizes"] or ()) > 1 or (s["clip"] and np.isin(s.y.array(), (0, 1)).any())


@family.differs(
    "RandomNormal RandomStandardNormal UniformReal",
    "Uses the C or C++ library's generator, except for UniformReal with two positive seeds",
    "NumPy's generator. UniformReal gives TensorFlow's numbers if either seed is not 0, else fresh ones on each run",
    "Pass the random numbers as an input",
    evidence=BOTH,
)
def random_generator(s: Site) -> object:
    return s.op != "UniformReal" or min(s["seed"], s["seed2"]) <= 0
