"""What the kernels that are written as LLVM IR share."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
LINE_BYTES = 64
NUMBA: Any = config  # its settings are set as it loads, which type checkers cannot see


@cache
def target_has(*features: str) -> bool:
    """Whether the processor that numba compiles for has these AVX features. numba's settings may name another."""
    if NUMBA.CPU_FEATURES is not None:
        return {f"+{name}" for name in features} <= set(NUMBA.CPU_FEATURES.split(","))
    try:
        return bool(NUMBA.ENABLE_AVX) and all(map(binding.get_host_cpu_features().get, features))
    except RuntimeError:  # LLVM cannot tell on some processors, none of them x86
        return False


def has_spare_adders() -> bool:
    """Which idle beside the multipliers. Of today's processors, only AMD's do."""
    return (NUMBA.CPU_NAME or binding.get_host_cpu_name()).startswith("znver")


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An empty array in which no vector straddles two cache lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    space = np.empty(size + LINE_BYTES, np.uint8)
    return space[-space.ctypes.data % LINE_BYTES :][:size].view(dtype).reshape(shape)


class Emitter:
    """An IR builder's work on addresses, which are 64-bit integers."""

    def __init__(self, builder: Any) -> None:
        self._builder = builder

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self._builder.call(cgutils.get_or_insert_function(self._builder.module, signature, name), arguments)

    def at(self, base: Any, index: Any, stride: Any) -> Any:
        base, index, stride = (I64(each) if isinstance(each, int) else each for each in (base, index, stride))
        return self._builder.add(base, self._builder.mul(index, stride))

    def load(self, address: Any, kind: Any) -> Any:
        return self._builder.load(self._builder.inttoptr(address, kind.as_pointer()), align=1)

    def store(self, address: Any, vector: Any) -> None:
        self._builder.store(vector, self._builder.inttoptr(address, vector.type.as_pointer()), align=1)

    def spread(self, value: Any, kind: Any) -> Any:
        vector = self._builder.insert_element(kind(None), value, I32(0))
        return self._builder.shuffle_vector(vector, vector, ir.VectorType(I32, kind.count)([0] * kind.count))

    def broadcast(self, address: Any, kind: Any) -> Any:
        return self.spread(self.load(address, kind.element), kind)

    def fused(self, x: Any, y: Any, total: Any) -> Any:
        """x · y + total, for vectors of floats."""
        return self.call(f"llvm.fmuladd.v{x.type.count}{x.type.element.intrinsic_name}", x.type, x, y, total)

    def prefetch(self, address: Any) -> None:
        self.call(
            "llvm.prefetch.p0", ir.VoidType(), self._builder.inttoptr(address, I8.as_pointer()), *map(I32, (0, 2, 1))
        )

    def put(self, sums: list[tuple[Any, Any]], fresh: Any) -> None:
        """Add each vector of floats to those at its address, or set them if `fresh`."""
        builder = self._builder
        with builder.if_else(fresh) as branches:
            for branch, adding in zip(branches, (False, True), strict=True):
                with branch:
                    for address, vector in sums:
                        total = builder.fadd(vector, self.load(address, vector.type)) if adding else vector
                        self.store(address, total)


def multiply_step(
    sums: list[list[Any]],
    words: Sequence[Any],
    line: Callable[[Any], list[Any]],
    value: Callable[[Any, int], Any],
    add: Callable[[Any, Any], Any],
    add_product: Callable[[Any, Any, Any], None],
) -> None:
    """Add one step of depth to a register tile of `sums` (rows, vectors). It takes one word, or three if *folded*.

    `line` loads a word's column vectors, and `value` spreads a row's word. Folding gives the first two words one
    product, by Winograd's identity a1·a2 + b1·b2 = (a1 + b2)·(b1 + a2) − a1·b1 − a2·b2. The caller takes the last two
    terms away. That gains a third on processors whose adders idle beside their multipliers.
    """
    *folded, plain = words
    lines = [line(word) for word in folded]
    for r, slots in enumerate(sums if folded else ()):
        row_a, row_b = (value(word, r) for word in folded)
        for slot, column_a, column_b in zip(slots, *lines, strict=True):
            add_product(slot, add(column_a, row_b), add(column_b, row_a))
    columns = line(plain)
    for r, slots in enumerate(sums):
        row = value(plain, r)
        for slot, column in zip(slots, columns, strict=True):
            add_product(slot, column, row)


@intrinsic
def prefetch(_, address, size):  # type: ignore[no-untyped-def]
    """Start to bring that many bytes into the cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with cgutils.for_range_slice(builder, I64(0), arguments[1], I64(LINE_BYTES)) as (offset, _):
            Emitter(builder).prefetch(builder.add(arguments[0], offset))
        return context.get_dummy_value()

    return types.void(types.int64, types.int64), emit
