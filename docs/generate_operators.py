"""Write operators.md from the registries. Run it after adding an operator or a native kernel."""

from collections import defaultdict
from pathlib import Path

import dotms._native.lowerings  # noqa: F401 (importing it registers the kernels)
from dotms._errors import UnsupportedError
from dotms._native.lowerings.quantized import INTEGER_KERNELS
from dotms._native.lowerings.registry import LOWERINGS
from dotms._ops.control.lists import TensorListGetItem, TensorListSetItem
from dotms._ops.math.pointwise import Unary
from dotms._ops.quantized import QuantDTypeCast
from dotms._ops.registry import OPERATORS, POPULATE
from dotms._read.records import primitive_names

PAGE = Path(__file__).with_name("operators.md")

TEMPLATE = """\
<!-- Made by generate_operators.py. Edit that script, not this page. -->
# Operators

dotms runs {count} operators of the current schema and {v0_count} primitives of the v0 schema. A v0 primitive is read as
the operator in its row. [Differences](differences.md) lists where results depart from the official runtime's.

## Operators that run

All of them run on both backends: the native backend uses the NumPy kernel where it has none of its own.

- **Native** says whether there is a native kernel, or for which dtypes of the first input. A kernel may leave unusual
  attributes or dtypes to NumPy. Some other operators become native by being rewritten, as batch normalization does.
  Elementwise kernels take only float32, int32, int8, uint8 and bool, and PowFusion's only float32.
  *In loops* means inside a loop that runs as one native program, for a list whose slots all have one shape. NonZero,
  NonMaxSuppression and Where with one input find their rows natively, in room for as many as there can be; the run
  then returns to Python to cut them to their number.
- **int8** says how the native backend runs a quantized node: by an *integer* kernel or a look-up *table*. Any other
  quantized node is dequantized, computed in float32 and quantized, unless it only moves elements.

{running}

## Operators that are refused

A model that has one still loads and can be inspected. Making an `Interpreter` of it raises `UnsupportedError`, which
names them all. So does an unknown ordinal or enum value.

{refused}

Custom runs for the types that need no plug-in: `IsInf`, `MaskedFill`, `TensorScatterMax` and `CustomGRU`. Of these,
CustomGRU is native, for up to 256 steps. `MatmulFusionPacked` is read as a MatMulFusion. For any Custom node that
remains, an app can [supply a kernel](embedding.md#custom-operators).

QuantDTypeCast is refused in its five-input form, and v0's Gather with batch dimensions. GenOP marks an obfuscated file,
which does not load. TensorArrayRead and TensorArrayWrite need a constant index, and an array that their own subgraph
makes.
"""


def table(titles, rows):
    lines = (f"| {' | '.join(cells)} |" for cells in (titles, ["---"] * len(titles), *rows))
    return "\n".join(lines)


def listing(names):
    return ", ".join(sorted(names, key=str.casefold))


def native_dtypes(kind):
    if issubclass(kind, (TensorListGetItem, TensorListSetItem)):
        return "in loops"
    return listing({"yes" if dtype is None else dtype.name for base, dtype in LOWERINGS if issubclass(kind, base)})


def int8_kernel(kind):
    if issubclass(kind, Unary) and kind.result_dtype is None:
        return "table"
    return "integer" if issubclass(kind, (*INTEGER_KERNELS, QuantDTypeCast)) else ""


def running_rows():
    v0_names = defaultdict(list)
    for (schema, primitive), entry in POPULATE.items():
        for kind in entry.makes if schema == "v0" else ():
            v0_names[kind].append(primitive)
    for kind in sorted({*OPERATORS.values(), *v0_names}, key=lambda kind: kind.__name__.casefold()):
        name = kind.__name__ if kind.__name__ in OPERATORS else f"{kind.__name__} (v0 only)"
        yield name, listing(v0_names[kind]), native_dtypes(kind), int8_kernel(kind)


def refusal(schema, primitive):
    """The reason why the primitive never runs, or None."""
    if (entry := POPULATE.get((schema, primitive))) is None:
        return "dotms has no kernel for it"
    if not entry.makes:
        try:
            entry.populate(None)  # It refuses without looking at the node.
        except UnsupportedError as error:
            return str(error)
    return None


def refused_rows():
    names = defaultdict(lambda: {"current": [], "v0": []})
    for schema in ("current", "v0"):
        for primitive in primitive_names(schema).values():
            if reason := refusal(schema, primitive):
                names[reason][schema].append(primitive)
    for reason, by_schema in sorted(names.items()):
        yield reason, *map(listing, by_schema.values())


def render():
    return TEMPLATE.format(
        count=len(OPERATORS),
        v0_count=sum(schema == "v0" and bool(entry.makes) for (schema, _), entry in POPULATE.items()),
        running=table(("Operator", "v0 primitives", "Native", "int8"), running_rows()),
        refused=table(("Reason", "Current schema", "v0 schema"), refused_rows()),
    )


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
