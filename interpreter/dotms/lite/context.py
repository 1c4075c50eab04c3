"""The settings of `mindspore_lite`. All are checked and kept, but only the thread count changes a run."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from dotms.lite._errors import LiteValueError, check_list, check_type

__all__ = ["Context"]

_PRECISIONS = ("enforce_fp32", "preferred_fp16")
_ASCEND_PRECISIONS = ("", "enforce_fp32", "preferred_fp32", "enforce_fp16", "enforce_origin", "preferred_optimal")


class _Settings:
    """A field takes values of its default's type."""

    _choices: ClassVar[dict[str, tuple[str, ...]]] = {}
    _list_elements: ClassVar[type] = int

    def __setattr__(self, name: str, value: Any) -> None:
        kind = type(getattr(self, name, None))
        if kind is list:
            check_list(name, value, self._list_elements)
            value = list(value)
        elif kind in (int, str, dict):
            check_type(name, value, kind)
        if kind is int and value < 0 and name != "thread_affinity_mode":
            raise LiteValueError(f"{name} must not be negative, but is {value}")
        if kind in (list, str) and (choices := self._choices.get(name)):
            for choice in [item.lower() for item in value] if kind is list else [value]:
                if choice not in choices:
                    raise LiteValueError(f"{name} must be one of {', '.join(filter(None, choices))}, not {choice!r}")
        super().__setattr__(name, value)


@dataclass
class _Cpu(_Settings):
    _choices: ClassVar = {"precision_mode": _PRECISIONS}

    precision_mode: str = "enforce_fp32"
    thread_num: int = 0
    inter_op_parallel_num: int = 0
    thread_affinity_mode: int = 0
    thread_affinity_core_list: list[int] = field(default_factory=list)


@dataclass
class _Gpu(_Settings):
    _choices: ClassVar = {"precision_mode": _PRECISIONS}

    precision_mode: str = "enforce_fp32"
    device_id: int = 0

    @property
    def rank_id(self) -> int:
        return 0

    @property
    def group_size(self) -> int:
        return 1


@dataclass
class _Ascend(_Settings):
    _choices: ClassVar = {"precision_mode": _ASCEND_PRECISIONS}

    precision_mode: str = ""
    device_id: int = 0
    rank_id: int = 0
    provider: str = ""


@dataclass
class _Parallel(_Settings):
    workers_num: int = 0
    config_info: dict[str, dict[str, str]] = field(default_factory=dict)
    config_path: str = ""
    device_ids: list[int] = field(default_factory=list)


@dataclass
class Context(_Settings):
    """How to run a model. All settings are checked and kept, but only `cpu.thread_num` has an effect."""

    _choices: ClassVar = {"target": ("cpu", "gpu", "ascend")}
    _list_elements: ClassVar = str

    target: list[str] = field(default_factory=lambda: ["cpu"])
    """Any but "cpu" gives a warning, and runs on the CPU too. `None` and `[]` become `["cpu"]`."""
    cpu: _Cpu = field(default_factory=_Cpu)
    """Its `thread_num` is the number of threads; 0 means all usable cores."""
    gpu: _Gpu = field(default_factory=_Gpu)
    ascend: _Ascend = field(default_factory=_Ascend)
    parallel: _Parallel = field(default_factory=_Parallel)
    group_info_file: str = ""

    def __setattr__(self, name: str, value: Any) -> None:
        is_unset = value is None or (isinstance(value, list | tuple) and not value)
        super().__setattr__(name, ["cpu"] if name == "target" and is_unset else value)
