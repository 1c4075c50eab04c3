"""Write api.md from the docstrings. Run it after changing a public name, signature or docstring."""

import ast
import enum
import inspect
from pathlib import Path

import dotms
import dotms.lite

PAGE = Path(__file__).with_name("api.md")
WIDTH = 100

TEMPLATE = """\
<!-- Made by generate_api.py. Edit the docstrings or that script, not this page. -->
# API reference

Every public name of `dotms` and `dotms.lite`. For a first example, see [embedding](embedding.md).
`dotms.__version__` is the version, as a string. The signatures use these short names:

| Name | Stands for |
|---|---|
| `Array`, `DType` | A NumPy array, and a NumPy dtype |
| `ModelSource` | The path of a `.ms` file, or its bytes |
| `Inputs` | Arrays, as a sequence in the model's order or a mapping by name |
| `Operand` | A `Tensor`, or an array that becomes a constant |
| `InputShapes` | Shapes, as a sequence in the model's order or a mapping by name |
| `FilePath`, `_Path` | A string or a `Path` |
| `DEFAULT_MAX_MEMORY` | 8 GiB |

{sections}
"""


def definition(value):
    """From the source, which alone has the docstrings of fields, and types under their short names."""
    return ast.parse(inspect.getsource(value)).body[0]


def signature(name, function):
    arguments = function.args
    arguments.args = [argument for argument in arguments.posonlyargs + arguments.args if argument.arg != "self"]
    result = f" -> {ast.unparse(function.returns)}" if function.name != "__init__" else ""
    positional = [None] * (len(arguments.args) - len(arguments.defaults)) + arguments.defaults
    parts = list(map(declaration, arguments.args, positional))
    if arguments.vararg or arguments.kwonlyargs:
        parts.append("*" + (declaration(arguments.vararg, None) if arguments.vararg else ""))
    parts += map(declaration, arguments.kwonlyargs, arguments.kw_defaults)
    parts += [f"**{declaration(arguments.kwarg, None)}"] if arguments.kwarg else []
    text = f"{name}({', '.join(parts)}){result}"
    if len(text) > WIDTH:
        text = "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){result}"])
    return f"```text\n{text}\n```"


def declaration(argument, default):
    return f"{argument.arg}: {ast.unparse(argument.annotation)}{f' = {ast.unparse(default)}' if default else ''}"


def row(name, annotation, meaning):
    cells = f"`{name}`", f"`{ast.unparse(annotation)}`", " ".join((meaning or "").split())
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def members(kind):
    """By name, each public definition with its docstring. Those of private base classes are included."""
    found = {}
    for base in reversed(kind.__mro__):
        if base is kind or (base.__module__.startswith("dotms") and base.__name__.startswith("_")):
            body = definition(base).body
            for node, following in zip(body, [*body[1:], None], strict=True):
                if isinstance(node, ast.FunctionDef):
                    found[node.name] = node, ast.get_docstring(node)
                elif isinstance(node, ast.AnnAssign):
                    found[node.target.id] = node, following.value.value if isinstance(following, ast.Expr) else None
    return {name: member for name, member in found.items() if name == "__init__" or not name.startswith("_")}


def describe_class(name, kind):
    if bases := [f"`{base.__name__}`" for base in kind.__bases__ if base is not object and base.__name__[0] != "_"]:
        yield f"Derived from {bases[0]}."
    yield ast.get_docstring(definition(kind))
    if issubclass(kind, enum.Enum):
        yield ", ".join(f"`{member.name}`" for member in kind)
    rows, methods = [], []
    for member, (node, text) in members(kind).items():
        if isinstance(node, ast.AnnAssign):
            rows.append(row(member, node.annotation, text))
        elif inspect.isdatadescriptor(value := getattr(kind, member)) or not callable(value):
            rows.append(row(member, node.returns, text))
        elif member != "__init__":
            methods += [f"#### {name}.{member}", signature(member, node), text]
        elif kind not in (dotms.Model, dotms.Outputs, dotms.Tensor):  # Only dotms makes these.
            yield signature(kind.__name__, node)
    if rows:
        yield "\n".join(["| Attribute | Type | Meaning |", "|---|---|---|", *rows])
    yield from methods


def section(module):
    values = {name: getattr(module, name) for name in module.__all__ if not name.startswith("_")}
    names = {f"{module.__name__}.{name}": values[name] for name in sorted(values, key=lambda n: (n[0].isupper(), n))}
    yield f"## {module.__name__}"
    yield inspect.getdoc(module)
    yield ",\n".join(f"[`{name.rpartition('.')[2]}`](#{anchor(name, names)})" for name in names)
    for name, value in names.items():
        yield f"### {name}"
        if inspect.isclass(value):
            yield from describe_class(name, value)
        else:
            yield from (signature(value.__name__, definition(value)), inspect.getdoc(value))


def anchor(name, names):
    """Headings that differ only in case, as `diff` and `Diff` do, are numbered."""
    earlier = [other for other in names if other.lower() == name.lower()].index(name)
    return name.replace(".", "").lower() + (f"-{earlier}" if earlier else "")


def render():
    return TEMPLATE.format(sections="\n\n".join(filter(None, [*section(dotms), *section(dotms.lite)])))


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
