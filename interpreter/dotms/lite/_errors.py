"""Errors that are both a `dotms.Error` and the built-in exception that `mindspore_lite` would raise."""

from collections.abc import Iterator
from contextlib import contextmanager

from dotms._errors import Error, InputError, InvalidModelError, LimitError, UnsupportedError


class LiteTypeError(InputError, TypeError):
    pass


class LiteValueError(InputError, ValueError):
    pass


class LiteInputError(InputError, RuntimeError):
    pass


class LiteInvalidModelError(InvalidModelError, RuntimeError):
    pass


class LiteUnsupportedError(UnsupportedError, RuntimeError):
    pass


class LiteLimitError(LimitError, RuntimeError):
    pass


_RUNTIME_ERRORS: dict[type[Error], type[Error]] = {
    InputError: LiteInputError,
    InvalidModelError: LiteInvalidModelError,
    UnsupportedError: LiteUnsupportedError,
    LimitError: LiteLimitError,
}


@contextmanager
def as_runtime_errors() -> Iterator[None]:
    try:
        yield
    except tuple(_RUNTIME_ERRORS) as error:
        raise next(both for kind, both in _RUNTIME_ERRORS.items() if isinstance(error, kind))(str(error)) from None


def check_type(name: str, value: object, *kinds: type) -> None:
    if not isinstance(value, kinds):
        raise LiteTypeError(f"{name} must be {' or '.join(k.__name__ for k in kinds)}, not {type(value).__name__}")


def check_list(name: str, values: object, *kinds: type) -> None:
    if not isinstance(values, (list, tuple)):
        raise LiteTypeError(f"{name} must be a list, not {type(values).__name__}")
    for position, value in enumerate(values):
        if not isinstance(value, kinds):  # Spares making the name.
            check_type(f"{name}[{position}]", value, *kinds)
