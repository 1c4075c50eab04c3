"""Walk an ONNX graph, and translate each node or say why not."""

import functools
import inspect
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx

import dotms._convert.operators  # noqa: F401
from dotms._convert import flow
from dotms._convert.emitter import Emitter, Value
from dotms._convert.integers import Integers
from dotms._convert.operators.registry import EXPANDED, TRANSLATIONS, UNROUNDED, Body
from dotms._convert.source import Source, stored_dtype
from dotms._errors import Error, InvalidModelError, UnsupportedError
from dotms._ir.dims import Undetermined, unknown
from dotms._ir.dtypes import FLOAT16, FLOAT32
from dotms._ir.facts import Fact, Opaque

_Names: TypeAlias = MutableMapping[str, Any]  # To a Value, a list of them for a sequence, or a _Missing.
_QUANTIZED = ("QuantizeLinear", "DequantizeLinear", "QLinear", "ConvInteger", "MatMulInteger", "MatMulNBits", "QGemm")
_MALFORMED = (ValueError, TypeError, IndexError, KeyError, AttributeError, ArithmeticError)
_DEEPEST = 64
_MOST_FORKS = 3  # Each translates the rest of the graph up to four times.
_MOST_NAMED = 5


class _Missing(NamedTuple):
    """Stands for a tensor that could not be made."""

    reason: str | None = None  # None if a refusal has already said why.


class _AfterRefusal(Exception):
    pass


class _Scope(NamedTuple):
    names: ChainMap[str, Any]
    opsets: Mapping[str, int]
    attributes: Mapping[str, onnx.AttributeProto] = {}  # Of the function that is being expanded.
    prefix: str = ""
    depth: int = 0
    forks: int = 0


class Translator:
    def __init__(self, g: Emitter, source: Source) -> None:
        self._g, self._source, self.integers = g, source, Integers()
        self._functions = {(f.domain, f.name, getattr(f, "overload", "")): f for f in source.model.functions}
        self._refusals: dict[tuple[str, str], dict[str, None]] = {}
        self._is_invalid = False  # Whether the first refusal is of a node that no runtime could run.

    def translate(self, inputs: Mapping[str, Value]) -> list[Value]:
        """The model's outputs. Raises one error that names every node which cannot be translated."""
        model, constants = self._source.model, self._source.initializers
        opsets = _opsets(model.opset_import)
        if opsets.get("", 0) > (newest := onnx.defs.onnx_opset_version()):
            raise UnsupportedError(f"the model has opset {opsets['']}, and the installed onnx package knows {newest}")
        names = {name: self._constant(constants.pop(name), name) for name in list(constants)}
        scope = _Scope(ChainMap(names | dict(inputs)), opsets)
        try:
            results = self._nodes(model.graph.node, [output.name for output in model.graph.output], scope)
        except (_AfterRefusal, Error):
            if not self._refusals:
                raise
        if self._refusals:
            raise UnsupportedError("\n".join(["the model has nodes that cannot be converted:", *self._listing()]))
        for output, value in zip(model.graph.output, results, strict=True):
            if not isinstance(value, Value):
                raise UnsupportedError(
                    f"output {output.name!r} is a sequence or an empty optional, which a .ms cannot return"
                )
            self.integers.require_exact(value, f"output {output.name!r}")
        return results

    def _listing(self) -> Iterable[str]:
        for (op, reason), nodes in self._refusals.items():
            more = f" and {len(nodes) - _MOST_NAMED} more" * (len(nodes) > _MOST_NAMED)
            yield f"  {op} ({', '.join(map(repr, list(nodes)[:_MOST_NAMED]))}{more}): {reason}"

    def _constant(self, array: Any, name: str) -> Value | _Missing:
        try:
            stored_dtype(array.dtype)
        except UnsupportedError as error:
            return _Missing(str(error))
        return self.integers.constant(self._g, array, name)

    def _nodes(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str], scope: _Scope) -> list[Any]:
        for index, node in enumerate(nodes):
            undo = flow.checkpoint(self._g)
            self._g.name = name = scope.prefix + str(node.name or next(filter(None, node.output), node.op_type))
            try:
                results = self._node(node, scope)
            except (Error, Undetermined, _AfterRefusal, *_MALFORMED) as error:
                if not self._refusals:
                    self._is_invalid = not isinstance(error, UnsupportedError | Undetermined)
                if not isinstance(error, _AfterRefusal):
                    self._refusals.setdefault((node.op_type, _reason(error)), {})[name] = None
                results = [self._stand_in(output) for output in node.output]
            has_lost_rank = any(isinstance(value, Value) and isinstance(value.known, Opaque) for value in results)
            if node.op_type == "If" and has_lost_rank and nodes[index + 1 :] and scope.forks < _MOST_FORKS:
                undo()
                return self._fork(node, nodes[index + 1 :], outputs, scope._replace(forks=scope.forks + 1))
            scope.names.update(zip(node.output, results, strict=False))
        return [_lookup(scope, output) if output else None for output in outputs]

    def _fork(
        self, node: onnx.NodeProto, rest: Sequence[onnx.NodeProto], outputs: Sequence[str], scope: _Scope
    ) -> list[Any]:
        """For an If whose sides differ in rank: each side gets its own copy of the rest of the graph.

        Often the rest only suits one, as after PyTorch's `squeeze`. Then the other fails the run, as the source does.
        """
        g, name, condition = self._g, self._g.name, _lookup(scope, node.input[0]).reshape()
        graphs = {each.name: scope.attributes.get(each.ref_attr_name, each).g for each in node.attribute}

        def side(graph: onnx.GraphProto, required: Value | None = None) -> list[Any]:
            results, g.name = self._subgraph(graph, scope), name
            if required is not None:  # A node that nothing reads would be dropped.
                results[0] = g.Where(g.Assert(required), results[0], results[0])
            names = scope.names.new_child(dict(zip(node.output, results, strict=False)))
            return self._nodes(rest, outputs, scope._replace(names=names))

        then, otherwise = (functools.partial(side, graphs[key]) for key in ("then_branch", "else_branch"))
        are_valid, g.name = (self._is_valid(then), self._is_valid(otherwise)), name
        if are_valid == (True, False):
            return then(condition)
        if are_valid == (False, True):
            return otherwise(g.LogicalNot(condition))
        return list(flow.branch(g, condition, then, otherwise))

    def _is_valid(self, translate: Callable[[], object]) -> bool:
        """A trial, which leaves nothing behind."""
        undo, before = flow.checkpoint(self._g), (self._refusals, self._is_invalid)
        self._refusals, self._is_invalid = {}, False
        with suppress(_AfterRefusal, UnsupportedError):
            translate()
        is_invalid, (self._refusals, self._is_invalid) = self._is_invalid, before
        undo()
        return not is_invalid

    def _node(self, node: onnx.NodeProto, scope: _Scope) -> Sequence[Any]:
        domain = "" if node.domain == "ai.onnx" else node.domain
        given = {a.name: scope.attributes.get(a.ref_attr_name) if a.ref_attr_name else a for a in node.attribute}
        attributes = {name: attribute for name, attribute in given.items() if attribute is not None}
        function = self._functions.get((node.domain, node.op_type, getattr(node, "overload", "")))
        if any(mark in node.op_type for mark in _QUANTIZED):
            raise UnsupportedError("the model is already quantized; convert the float one, and store smaller weights")
        if not function and (domain or (node.op_type not in TRANSLATIONS and node.op_type not in EXPANDED)):
            raise UnsupportedError(f"dotms has no translation for it{domain and f' (its domain is {domain})'}")
        inputs = [_lookup(scope, name) if name else None for name in node.input]
        if function:
            defaults = {attribute.name: attribute for attribute in function.attribute_proto}
            return self._expand(function, inputs, defaults | attributes, scope)
        try:
            schema = onnx.defs.get_schema(node.op_type, scope.opsets[""])
        except onnx.defs.SchemaError:
            raise UnsupportedError(f"opset {scope.opsets['']} does not have it") from None
        halves = _half_outputs(schema, inputs, len(node.output))
        if not halves:
            return self._standard(node, schema, inputs, attributes, scope)
        wide = [value.cast(FLOAT32) if value is not None and _is_half(value) else value for value in inputs]
        results = enumerate(self._standard(node, schema, wide, attributes, scope))
        return [value.cast(FLOAT16) if i in halves and value is not None else value for i, value in results]

    def _standard(
        self, node: onnx.NodeProto, schema: Any, inputs: list[Any], attributes: dict[str, Any], scope: _Scope
    ) -> Sequence[Any]:
        defaults = {name: each.default_value for name, each in schema.attributes.items() if each.default_value.type}
        if node.op_type in EXPANDED:
            definition = _definition(schema, node, inputs, attributes)
            return self._expand(definition, inputs, defaults | attributes, scope)
        translation = TRANSLATIONS[node.op_type]
        accepted, used = _parameters(translation), max(i + 1 for i, name in enumerate(node.output) if name)
        context = {"opset": scope.opsets[""], "declared": len(node.output), "outputs": used}
        keywords = {name: value for name, value in context.items() if name in accepted}
        for name, attribute in (defaults | attributes).items():
            if name in accepted or "settings" in accepted:
                keywords[name] = self._attribute(attribute, scope)
            elif name not in defaults or self._attribute(attribute, scope) != self._attribute(defaults[name], scope):
                raise UnsupportedError(f"its attribute {name} has no translation")
        self.integers.check(node.op_type, inputs)
        made = translation(self._g, *inputs, **keywords)
        made = self._constant(made, self._g.name) if isinstance(made, np.ndarray) else made
        results = made if isinstance(made, tuple) else (made,)
        if len(results) < used:
            raise UnsupportedError(f"only {len(results)} of its outputs can be translated")
        self.integers.follow(node.op_type, inputs, results)
        return results

    def _attribute(self, attribute: onnx.AttributeProto, scope: _Scope) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        match attribute.type:
            case onnx.AttributeProto.GRAPH:
                shapes = [[dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in value.output]
                return Body(functools.partial(self._subgraph, value, scope), shapes)
            case onnx.AttributeProto.TENSOR | onnx.AttributeProto.SPARSE_TENSOR:
                stored_dtype((array := self._source.array_of(value)).dtype)
                return self.integers.constant(self._g, array, self._g.name)
            case onnx.AttributeProto.STRING:
                return value.decode()
            case onnx.AttributeProto.STRINGS:
                return [text.decode() for text in value]
        return value

    def _subgraph(self, graph: onnx.GraphProto, outer: _Scope, *arguments: Any) -> list[Any]:
        names: _Names = {t.name: self._constant(self._source.array_of(t), t.name) for t in graph.initializer}
        names.update(zip((given.name for given in graph.input), arguments, strict=True))
        scope = outer._replace(names=outer.names.new_child(names))
        return self._body(graph.node, [output.name for output in graph.output], scope)

    def _expand(
        self, function: onnx.FunctionProto, inputs: list[Any], attributes: Mapping[str, Any], outer: _Scope
    ) -> list[Any]:
        names = ChainMap(dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False)))
        opsets = {**outer.opsets, **_opsets(function.opset_import)}
        scope = _Scope(names, opsets, attributes, f"{self._g.name}/", outer.depth, outer.forks)
        made = {name for node in function.node for name in node.output}.union(function.input)
        return self._body(function.node, [name if name in made else "" for name in function.output], scope)

    def _body(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str], scope: _Scope) -> list[Any]:
        if scope.depth > _DEEPEST:
            raise InvalidModelError("its functions call each other without end")
        name = self._g.name
        results = self._nodes(nodes, outputs, scope._replace(depth=scope.depth + 1))
        self._g.name = name
        return results

    def _stand_in(self, name: str) -> Value | _Missing:
        """With the type that ONNX infers, later nodes can be tried too, so that one message names all the refusals."""
        declared = self._types.get(name)
        try:
            if not declared or not declared.HasField("shape"):
                return _Missing()
            shape = tuple(dim.dim_value if dim.dim_value > 0 else unknown() for dim in declared.shape.dim)
            return self._g.variable(name, Fact(stored_dtype(declared.elem_type), shape))
        except UnsupportedError:
            return _Missing()

    @functools.cached_property
    def _types(self) -> dict[str, Any]:
        try:
            graph = onnx.shape_inference.infer_shapes(self._source.model).graph
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError):
            return {}
        return {value.name: value.type.tensor_type for value in (*graph.value_info, *graph.output)}


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in imports}


def _lookup(scope: _Scope, name: str) -> Any:
    if name not in scope.names:
        raise InvalidModelError(f"nothing before it computes {name!r}")
    if isinstance(found := scope.names[name], _Missing):
        raise UnsupportedError(found.reason) if found.reason else _AfterRefusal
    return found


def _is_half(value: Any) -> bool:
    return isinstance(value, Value) and isinstance(value.known, Fact) and value.dtype == FLOAT16


def _half_outputs(schema: Any, inputs: Sequence[Any], count: int) -> set[int]:
    """The outputs that are computed in float32 and rounded, since they have the type of a float16 input."""

    def type_name(formals: Sequence[Any], position: int) -> str:
        return str(formals[min(position, len(formals) - 1)].type_str)  # The last may repeat.

    halves = {type_name(schema.inputs, i) for i, value in enumerate(inputs) if _is_half(value)}
    return {i for i in range(count) if type_name(schema.outputs, i) in halves and schema.name not in UNROUNDED}


def _reason(error: Exception) -> str:
    if isinstance(error, Undetermined):
        return "it needs a size or a value that is only known at run time"
    return str(error) if isinstance(error, Error) else f"its inputs or attributes are malformed: {error}"


@functools.cache
def _parameters(translation: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(translation).parameters)


def _definition(schema: Any, node: onnx.NodeProto, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
    """The body that ONNX gives an operator, which may depend on the node."""
    if not schema.has_context_dependent_function:
        return schema.function_body
    resolved = onnx.helper.make_node(node.op_type, node.input, node.output)
    for name, attribute in attributes.items():
        resolved.attribute.append(attribute)
        resolved.attribute[-1].name = name
    types = [(_type_of(value) if value is not None else onnx.TypeProto()).SerializeToString() for value in inputs]
    if not (body := schema.get_context_dependent_function(resolved.SerializeToString(), types)):
        raise UnsupportedError("ONNX has no definition for this form of it")
    return onnx.FunctionProto.FromString(body)


def _type_of(value: Value) -> onnx.TypeProto:
    shape = [size if isinstance(size, int) else None for size in value.shape]
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(value.dtype), shape)
