"""Choose and emit Winograd's convolution."""

from dotms._ir.tracing import at_least, lesser, roughly, select
from dotms._native.assembler import Assembler
from dotms._native.lowerings.epilogue import Epilogue
from dotms._native.lowerings.gemm import panel_vectors
from dotms._native.machine import Machine, divide_up, even_piece, round_up
from dotms._native.views import View
from dotms._ops.nn.window import Axis

_TRANSFORM_CYCLES = 4  # Per point and vector of channels, in or out.
_STREAMED_WORDS_PER_CYCLE = 1.2  # From main memory, where the larger weights push a network.
_FEWEST_CHANNELS = 8
_BLOCK_WORDS = 64 * 1024  # Transformed inputs and products of one task, to stay in L2.
_FEWEST_TILES = 24  # Fewer would not pay for reading the weights.


def best_unit(machine: Machine, x_shape: tuple[int, ...], columns: int, axes: tuple[Axis, Axis]) -> int:
    """The side of the output tile with the lowest estimated time, or 0 for the direct method."""
    images, *_, channels = x_shape
    if any((axis.kernel, axis.stride, axis.dilation) != (3, 1, 1) for axis in axes) or channels < _FEWEST_CHANNELS:
        return 0
    weights = channels * round_up(columns, machine.lanes)

    images, height, width = map(roughly, (images, axes[0].output, axes[1].output))

    def cycles(unit: int) -> float:
        points = (unit + 2) ** 2 if unit else 9
        tiles = images * divide_up(height, unit or 1) * divide_up(width, unit or 1)
        vectors = divide_up(channels, machine.lanes) + divide_up(columns, machine.lanes)
        per_point = tiles * (weights / (2 * machine.lanes) + (_TRANSFORM_CYCLES if unit else 1) * vectors)
        streaming = weights / _STREAMED_WORDS_PER_CYCLE
        return points * (max(per_point, streaming) + 0.3 * streaming)

    return min((0, 2, 4), key=cycles)


def emit_winograd(
    asm: Assembler, x: View, weight: View, y: View, epilogue: Epilogue, axes: tuple[Axis, Axis], unit: int
) -> None:
    machine = asm.machine
    (images, *_, channels), columns, points = x.shape, y.shape[3], (unit + 2) ** 2
    vectors = panel_vectors(machine, columns)
    width = vectors * machine.lanes
    panels = divide_up(columns, width)
    layer = {"unit": unit, "channels": channels, "columns": columns, "vectors": vectors}

    def transform(asm: Assembler, source: View, result: View) -> None:
        asm.emit("WinogradWeights", panels, scratch=36 * channels * width, x=asm.dense(source), y=result, **layer)

    nbytes = 4 * points * channels * round_up(columns, machine.lanes)
    weights = asm.prepared(weight, ("winograd", unit), nbytes, transform)
    tiles = images * divide_up(axes[0].output, unit) * divide_up(axes[1].output, unit)
    largest = machine.cache_scale * max(_FEWEST_TILES, _BLOCK_WORDS / (points * (channels + columns)))
    blocks = divide_up(tiles, even_piece(tiles, largest))
    team = machine.team(tiles * nbytes / (8 * machine.lanes))
    column_pieces = lesser(panels, divide_up(team, blocks))
    blocks = select(at_least(blocks, team), round_up(blocks, team), blocks)
    task_tiles, task_columns = divide_up(tiles, blocks), divide_up(panels, column_pieces) * width
    # Planes are one cache line longer than they need be, so that they do not all fall into the same cache sets.
    in_plane, out_plane = (task_tiles * pitch + 16 for pitch in (round_up(channels, machine.lanes), task_columns))
    asm.emit(
        "Winograd", divide_up(tiles, task_tiles) * divide_up(columns, task_columns),
        scratch=4 * points * (in_plane + out_plane), products_at=4 * points * in_plane,
        in_plane=in_plane, out_plane=out_plane,
        parts=[{"data": x, "channels": channels, "pixel_stride": channels}], part_count=1,
        weights=weights, y=y, epilogue=epilogue.fields(), images=images, vertical=axes[0], horizontal=axes[1],
        padding=asm.filled(x.dtype, 0, channels),
        task_tiles=task_tiles, task_columns=task_columns, **layer,
    ).may_overwrite(epilogue.residual, y)  # fmt: skip
