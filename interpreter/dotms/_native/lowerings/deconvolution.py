"""Conv2dTransposeFusion."""

from dotms._ir.dtypes import FLOAT32
from dotms._native.assembler import Assembler
from dotms._native.lowerings.epilogue import PLAIN, Epilogue, all_floats, suits
from dotms._native.lowerings.gemm import emit_gemm, pack
from dotms._native.lowerings.registry import lowers
from dotms._native.views import View
from dotms._ops.nn.convolution import Conv2dTransposeFusion
from dotms._ops.nn.window import Axis


@lowers(Conv2dTransposeFusion, dtypes=[FLOAT32])
def _deconvolution(
    asm: Assembler,
    op: Conv2dTransposeFusion,
    x: View,
    weight: View,
    bias: View | None = None,
    epilogue: Epilogue = PLAIN,
) -> View | None:
    (vertical, horizontal), groups = op.axes(x.shape, weight.shape), op.groups(x.shape, weight.shape)
    depth, taps, channels = x.shape[3], vertical.kernel * horizontal.kernel, groups * weight.shape[3]
    shape = (x.shape[0], vertical.output, horizontal.output, channels)
    is_depthwise = groups == depth == channels
    if not all_floats(weight, bias) or not suits(epilogue, shape) or not (is_depthwise or groups == 1):
        return None
    x, y, epilogue = asm.dense(x), asm.new(FLOAT32, shape), epilogue.after(asm, bias, op.activation_type)
    factors = None
    if is_depthwise:
        by_tap = asm.reshape(weight, channels, taps).swapped()
        factors = asm.prepared(by_tap, "dense", 4 * weight.size, _copy_into)
    elif _tiles_exactly(vertical) and _tiles_exactly(horizontal):
        _emit_tiled(asm, x, weight, y, epilogue)
        return y
    else:
        pixels = asm.reshape(x, 1, x.size // depth, depth)
        x = asm.new(FLOAT32, (1, pixels.shape[1], taps * channels))
        emit_gemm(asm, pixels, pack(asm, asm.reshape(weight, 1, depth, taps * channels)), x, PLAIN)
    tasks, task_pixels = asm.machine.split(y.size // channels, 20 + 4 * channels / asm.machine.lanes)
    asm.emit(
        "OverlapAdd", tasks, scratch=16 * (vertical.kernel + horizontal.kernel), columns_at=16 * vertical.kernel,
        x=x, weights=factors, y=y, epilogue=epilogue.fields(), channels=channels,
        pixels=y.size // channels, task_pixels=task_pixels, vertical=vertical, horizontal=horizontal,
    )  # fmt: skip
    return y


def _copy_into(asm: Assembler, source: View, memory: View) -> None:
    asm.copy(source, View.whole(memory.buffer, source.dtype, source.shape))


def _tiles_exactly(axis: Axis) -> bool:
    return (axis.stride, axis.dilation, axis.before, axis.output) == (axis.kernel, 1, 0, axis.size * axis.kernel)


def _emit_tiled(asm: Assembler, x: View, weight: View, y: View, epilogue: Epilogue) -> None:
    """Without overlap, one row of the kernel turns each input row into one output row, by a GEMM."""
    (images, height, width, depth), (_, rows, columns, channels) = x.shape, weight.shape
    line = columns * channels
    bias, slopes = (
        vector and asm.copied(asm.reshape(vector, channels).broadcast((columns, channels)))
        for vector in (epilogue.bias, epilogue.slopes)
    )
    for row in range(rows):
        target, residual = (
            image and image.strided((images * height, width, line), (rows * width * line, line, 1), row * width * line)
            for image in (y, epilogue.residual)
        )
        assert target is not None
        weights = pack(asm, asm.reshape(weight.sliced(1, row, 1), 1, depth, line))
        pixels = asm.reshape(x, images * height, width, depth)
        emit_gemm(asm, pixels, weights, target, epilogue._replace(bias=bias, slopes=slopes, residual=residual))
