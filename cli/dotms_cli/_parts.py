"""Show one node or tensor of a model in full, and collect its weights."""

import difflib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, TypeVar

import click
import numpy as np

import dotms
from dotms_cli._json import print_json
from dotms_cli._summary import summarize, value_text
from dotms_cli._tensors import Array, quantization_text, tensor_json, type_text
from dotms_cli._terminal import Column, counted, print_fields, print_table, tell

_MOST_CHANNELS = 16
_LONGEST_BYTES = 200

_Part = TypeVar("_Part")


def print_node(model: dotms.Model, name: str, *, as_json: bool) -> None:
    nodes = _nodes_by_name(model)
    node = _find("node", name, nodes, "tensor", model.tensors)
    names = {tensor: key for key, tensor in model.tensors.items()}
    sides = {
        side: [(_info(names.get(tensor, tensor.name), tensor), _links(nodes, tensor), tensor) for tensor in tensors]
        for side, tensors in (("input", node.inputs), ("output", node.outputs))
    }
    if as_json:
        head = {"name": name, "op": node.op, "subgraph": node.subgraph, "attributes": _plain(node.attributes)}
        ends = {
            f"{side}s": [tensor_json(info) | {"constant": t.is_constant} | links for info, links, t in entries]
            for side, entries in sides.items()
        }
        print_json(head | ends)
        return
    print_fields(("node", name), ("operator", node.op), *[("subgraph", str(node.subgraph))] * bool(node.subgraph))
    if attributes := list(_attribute_rows(node.attributes)):
        click.echo()
        print_table([Column("attribute"), Column("value")], attributes)
    for side, title, link in ("input", "from", "written_by"), ("output", "to", "read_by"):
        rows = [
            (info.name, type_text(info), ", ".join(_roles(model, t, side) + links[link]), quantization_text(info))
            for info, links, t in sides[side]
        ]
        if rows:
            click.echo()
            print_table([Column(side), Column("type", "cyan"), Column(title), Column("quantization")], rows)


def print_tensor(model: dotms.Model, name: str, *, as_json: bool) -> None:
    nodes = _nodes_by_name(model)
    tensor = _find("tensor", name, model.tensors, "node", nodes)
    info, links, contents = _info(name, tensor), _links(nodes, tensor), _contents(tensor)
    if as_json:
        print_json(tensor_json(info) | {"constant": tensor.is_constant} | links | contents)
        return
    fields = [("tensor", name), ("type", type_text(info))]
    for side, title, link in ("input", "from", "written_by"), ("output", "to", "read_by"):
        places = _roles(model, tensor, side) + [f"{key} ({nodes[key].op})" for key in links[link]]
        fields.append((title, ", ".join(places) or "no node"))
    if info.quantization:
        fields.append(("quantization", quantization_text(info)))
        if isinstance(scales := info.quantization.scale, tuple):
            fields += [("scales", _channels(scales)), ("zero points", _channels(info.quantization.zero_point))]
    for key, title in ("stored", "stored values" if "real" in contents else "values"), ("real", "real values"):
        if summary := contents.get(key):
            fields += [(title, _first_text(summary)), *[("", text) for text in [_statistics_text(summary)] if text]]
    if "problem" in contents:
        fields.append(("problem", contents["problem"]))
    print_fields(*fields)


def constants(model: dotms.Model, *, as_stored: bool) -> Iterator[tuple[str, Array]]:
    for name, tensor in model.tensors.items():
        if tensor.is_constant:
            is_unknown = tensor.dtype is None
            if is_unknown:
                tell(f"Warning: {name!r} has an unknown data type, so its bytes are saved.")
            yield name, np.asarray(tensor.value) if as_stored or is_unknown else tensor.dequantized()


def _nodes_by_name(model: dotms.Model) -> dict[str, dotms.Node]:
    """A name that repeats is numbered, as in `model.tensors`."""
    nodes: dict[str, dotms.Node] = {}
    repeats: Counter[str] = Counter()
    for node in model.nodes:
        key = node.name
        while key in nodes:
            repeats[node.name] += 1
            key = f"{node.name}#{repeats[node.name] + 1}"
        nodes[key] = node
    return nodes


def _find(kind: str, name: str, parts: Mapping[str, _Part], other_kind: str, others: Mapping[str, object]) -> _Part:
    if name in parts:
        return parts[name]
    # Names are often long paths, of which one remembers a piece.
    similar = [key for key in parts if name.casefold() in key.casefold()][:3] or difflib.get_close_matches(name, parts)
    if name in others:
        advice = f"; that is a {other_kind}, so use --{other_kind}"
    elif similar:
        advice = f"; did you mean {' or '.join(map(repr, similar))}?"
    else:
        advice = "; `dotms shapes` lists the nodes, and --node their tensors"
    raise dotms.InputError(f"the model has no {kind} {name!r}{advice}")


def _info(name: str, tensor: dotms.Tensor) -> dotms.TensorInfo:
    return dotms.TensorInfo(name, tensor.dtype, tensor.shape, quantization=tensor.quantization)


def _links(nodes: Mapping[str, dotms.Node], tensor: dotms.Tensor) -> dict[str, list[str]]:
    return {
        "written_by": [name for name, node in nodes.items() if tensor in node.outputs],
        "read_by": [name for name, node in nodes.items() if tensor in node.inputs],
    }


def _roles(model: dotms.Model, tensor: dotms.Tensor, side: str) -> list[str]:
    """Where it comes from or goes to, other than nodes. Of tensors with one name, the model's own come first."""
    if side == "input" and tensor.is_constant:
        return ["(constant)"]
    names = model.input_names if side == "input" else [output.name for output in model.outputs]
    return [f"(model {side})"] if tensor.name in names and model.tensors.get(tensor.name) == tensor else []


def _contents(tensor: dotms.Tensor) -> dict[str, Any]:
    """Summaries of a constant's stored values, and of the real ones if it stores codes."""
    contents: dict[str, Any] = {}
    try:
        if (stored := tensor.value) is not None:
            contents["stored"] = _summary(stored)
            real = tensor.dequantized()
            if real.dtype.kind != stored.dtype.kind:
                contents["real"] = _summary(real)
    except dotms.Error as error:  # The rest may show what is wrong.
        contents["problem"] = str(error)
    return contents


def _summary(array: Array) -> dict[str, Any]:
    summary = {key: value for key, value in summarize("", array).items() if key not in ("name", "shape")}
    return summary | {"count": array.size} | ({} if array.dtype == object else {"zeros": int(np.sum(array == 0))})


def _first_text(summary: dict[str, Any]) -> str:
    return " ".join(map(value_text, summary["first"])) + " ..." * (summary["count"] > len(summary["first"])) or "none"


def _statistics_text(summary: dict[str, Any]) -> str:
    parts = [f"{key} {value_text(summary[key])}" for key in ("min", "max", "mean") if key in summary]
    parts += [counted(summary["zeros"], "zero")] if summary.get("zeros") else []
    parts += [f"{summary['non_finite']:,} NaN or inf"] if summary.get("non_finite") else []
    return ", ".join(parts)


def _channels(values: Sequence[float] | float) -> str:
    listed = np.ravel(values)
    more = f" ... (--json has all {listed.size:,})" if listed.size > _MOST_CHANNELS else ""
    return " ".join(f"{value:.6g}" for value in listed[:_MOST_CHANNELS]) + more


def _attribute_rows(attributes: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in attributes.items():
        if isinstance(value, Mapping):
            yield from _attribute_rows(value, f"{prefix}{name}.")
        else:
            yield prefix + name, _attribute_text(value)


def _attribute_text(value: object) -> str:
    match value:
        case Enum():
            return value.name
        case bytes():  # It may be a whole compiled model.
            more = f" ... ({counted(len(value), 'byte')})" if len(value) > _LONGEST_BYTES else ""
            return repr(value[:_LONGEST_BYTES]).removeprefix("b") + more
        case tuple() | list():
            return f"[{', '.join(map(_attribute_text, value))}]"
        case float():
            return f"{value:.7g}"
        case str():
            return repr(value)
        case _:
            return "not set" if value is None else str(value)


def _plain(value: object) -> object:
    match value:
        case Enum():
            return value.name
        case bytes():
            return value.decode() if value.isascii() and value.decode().isprintable() else {"hex": value.hex()}
        case Mapping():
            return {name: _plain(item) for name, item in value.items()}
        case tuple() | list():
            return list(map(_plain, value))
        case None | int() | float() | str() | np.ndarray() | np.generic():
            return value
        case _:
            return str(value)
