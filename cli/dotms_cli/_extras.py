"""Optional dependencies."""

from importlib.util import find_spec

import click


def require_extra(extra: str, *, module: str, package: str, purpose: str) -> None:
    """Say how to install the extra if `module` is missing."""
    if find_spec(module) is None:
        raise click.ClickException(
            f'{purpose} needs the extra "{extra}": run `pip install ".[{extra}]"` in a clone of dotms, '
            f"or `pip install {package}`"
        )
