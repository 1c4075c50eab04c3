"""No public name, argument or flag may vanish or change. To record additions, run this file as a script."""

import dataclasses
import enum
import inspect
from pathlib import Path

import click

import dotms
import dotms.lite
from dotms_cli._official_flags import _NAMES_IN_1_0, FLAGS
from dotms_cli.main import cli

RECORD = Path(__file__).with_name("public_surface.txt")
PROTOCOL = {"__getitem__", "__len__", "__iter__", "__contains__"}


def arguments(name, function):
    """Only positional arguments have an order that callers can depend on."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, p in enumerate(parameters):
        kind = "keyword" if p.kind is p.KEYWORD_ONLY else f"{p.kind.description} {position}"
        if not p.name.startswith("_"):
            yield f"{name}({p.name}{'' if p.default is p.empty else f'={p.default!r}'}): {kind}"


def members(name, kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("dotms")]
    for base in kind.__mro__[1:-1]:
        if base not in own or not base.__name__.startswith("_"):
            yield f"{name}: subclass of {base.__name__}"
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value}" for member in kind)
        return
    if inspect.isfunction(kind.__init__) and kind is not dotms.Tensor:
        yield from arguments(name, kind)
    attributes = {attribute for base in own for attribute in vars(base)}
    if name.startswith("dotms.lite"):  # These need no arguments, and set some attributes only on the instance.
        attributes |= vars(kind()).keys()
    fields = {field.name: field for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else {}
    for attribute in attributes | fields.keys():
        if attribute in PROTOCOL:
            yield f"{name}.{attribute}"
        elif not attribute.startswith("_"):
            yield f"{name}.{attribute}"
            if inspect.isfunction(method := getattr(kind, attribute, None)):
                yield from arguments(f"{name}.{attribute}", method)
            elif attribute in fields and dataclasses.is_dataclass(group := fields[attribute].default_factory):
                yield from members(f"{name}.{attribute}", group)


def flags(name, command, parent=None):
    context = click.Context(command, parent, **command.context_settings)
    yield name
    positional = [p for p in command.params if isinstance(p, click.Argument)]
    yield from (f"{name}: argument {position}, {p.human_readable_name}" for position, p in enumerate(positional))
    for option in (p for p in command.get_params(context) if isinstance(p, click.Option)):
        for flag in option.opts + option.secondary_opts:
            yield f"{name} {flag}{'' if option.is_flag else ' VALUE'}{'...' * option.multiple}"
            yield from (f"{name} {flag} {choice}" for choice in getattr(option.type, "choices", ()))
            if isinstance(option.default, str | int | float) and not option.is_flag:
                yield f"{name} {flag}: default {option.default}"
    if isinstance(command, click.Group):
        for subcommand in command.list_commands(context):
            yield from flags(f"{name} {subcommand}", command.get_command(context, subcommand), context)


def surface():
    for module in (dotms, dotms.lite):
        for short in module.__all__:
            yield (name := f"{module.__name__}.{short}")
            if inspect.isclass(value := getattr(module, short)):
                yield from members(name, value)
            elif callable(value):
                yield from arguments(name, value)
    yield from flags("$ dotms", cli)
    yield from (f"$ dotms benchmark --{name}: default {flag.default!r}" for name, flag in FLAGS.items())
    yield from (f"$ dotms benchmark --{old}: same as --{new}" for old, new in _NAMES_IN_1_0.items())


def recorded():
    return set(RECORD.read_text(encoding="utf-8").splitlines())


def test_nothing_has_vanished():
    assert sorted(recorded() - set(surface())) == []


def test_additions_are_recorded():
    assert sorted(set(surface()) - recorded()) == [], "run `python tests/api/test_public_surface.py`"


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded() | set(surface()))))
