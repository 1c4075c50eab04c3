"""The `dotms` command: find the subcommand, and turn its failures into messages."""

import gc
import os
import sys
import warnings
from importlib import import_module
from typing import Any

import click

from dotms_cli import commands
from dotms_cli._streams import standard_streams
from dotms_cli._terminal import explain, tell

_OBJECTS_PER_COLLECTION = 50_000  # Loading makes many objects and little garbage, so the default wastes much time.
_INTERRUPTED = 130  # What a shell reports for SIGINT.


class _Commands(click.Group):
    """Each module of `dotms_cli.commands` is a subcommand, imported only when it is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        files = map(os.path.splitext, os.listdir(commands.__path__[0]))
        return sorted(name for name, extension in files if extension == ".py" and not name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = getattr(import_module(f"{commands.__name__}.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return self._invoke_with_plain_messages(ctx)
        except KeyboardInterrupt:
            tell("Interrupted.")
            ctx.exit(_INTERRUPTED)

    def _invoke_with_plain_messages(self, ctx: click.Context) -> Any:
        import dotms  # Only now, so that Ctrl-C while NumPy loads gives no traceback.

        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # The reader has had enough, and click ends quietly.
            except (dotms.Error, OSError, MemoryError) as error:
                raise click.ClickException(explain(error)) from None


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    tell(f"Warning: {' '.join(str(message).split())}")


def _show_version(ctx: click.Context, _: click.Parameter, is_given: bool) -> None:
    if is_given:
        import dotms

        click.echo(f"dotms {dotms.__version__}")
        try:
            click.echo(f"Core: {dotms.instruction_set() or 'none, so models run on NumPy'}")
        except dotms.Error as error:
            raise click.ClickException(explain(error)) from None
        ctx.exit()


@click.group("dotms", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version and the C core's instruction set, and exit.",
)
def cli() -> None:
    """Run and explain MindSpore Lite .ms models."""


def main() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    with standard_streams():
        try:
            cli(prog_name="dotms")
        except OSError as error:  # From --help or --version, which print before any command starts.
            sys.exit(f"Error: {explain(error)}")
