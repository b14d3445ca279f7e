"""Products of `LANES` neighbouring floats in one step, for rows too short for the compiler to vectorise.

Each takes three flat arrays, each followed by the index at which to start. Nothing checks the bounds.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.extending import intrinsic

LANES = 8


def _product(adds: bool) -> Any:
    def plain(target: np.ndarray, at: int, left: np.ndarray, left_at: int, right: np.ndarray, right_at: int) -> None:
        product = left[left_at : left_at + LANES] * right[right_at : right_at + LANES]
        target[at : at + LANES] = target[at : at + LANES] + product if adds else product

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pointer(place: int) -> Any:
            data = context.make_array(signature.args[place])(context, builder, arguments[place]).data
            vector = ir.VectorType(ir.DoubleType(), LANES)
            return builder.bitcast(builder.gep(data, [arguments[place + 1]]), vector.as_pointer())

        product = builder.fmul(builder.load(pointer(2), align=8), builder.load(pointer(4), align=8))
        builder.store(
            builder.fadd(builder.load(pointer(0), align=8), product) if adds else product, pointer(0), align=8
        )
        return context.get_dummy_value()

    def typed(_: Any, target: Any, at: Any, left: Any, left_at: Any, right: Any, right_at: Any) -> Any:
        return types.void(target, types.int64, left, types.int64, right, types.int64), generate

    return plain if config.DISABLE_JIT else intrinsic(typed)


set_product, add_product = _product(adds=False), _product(adds=True)


def aligned_zeros(length: int) -> np.ndarray:
    """Floats that start a cache line, and share their last with no other array."""
    room = np.zeros(length + 2 * LANES)
    return room[-room.ctypes.data // 8 % LANES :][:length]
