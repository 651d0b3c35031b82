"""Vector instructions for integer dot products, which beat float32 ones twice or four times over.

They pass integers in `Vector`s and float32 arrays. The 32 bits of a lane hold two int16 (*shorts*),
four int8 (*bytes*), or running sums. The arithmetic is spelled so that LLVM finds x86's pmaddwd and
pmaddubsw in it, and NEON's smlal. Without those, plain instructions give the same results.
"""

import platform
from typing import Any

from llvmlite import ir
from numba import types

from swarmcluster.clustering.kernels.simd import (
    CPU_FEATURES,
    LANES,
    VECTOR,
    address,
    broadcast,
    instruction,
    tile_sums,
)

IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
HAS_QUICK_BYTES = not IS_ARM
"""Whether bytes are quicker than shorts. With NEON their products take twice the instructions."""
HAS_INTEGER_PRODUCTS = IS_ARM or "+avx2" in CPU_FEATURES
"""Whether integer products are quicker than float32 distances."""

_FLOATS = ir.VectorType(ir.FloatType(), LANES)


def _integers(bits: int, per_lane: int = 1) -> Any:
    """The LLVM type of a vector with `per_lane` integers of so many bits in each lane."""
    return ir.VectorType(ir.IntType(bits), per_lane * LANES)


def _all(kind: Any, value: float) -> Any:
    """An LLVM constant of the vector type `kind`, with `value` in every place."""
    return kind([value] * kind.count)


def _even_and_odd(builder: Any, vector: Any) -> list[Any]:
    """Emit two vectors: the elements of `vector` at even positions, and those at odd ones."""
    count = vector.type.count
    picks = ir.VectorType(ir.IntType(32), count // 2)
    return [builder.shuffle_vector(vector, vector, picks([*range(i, count, 2)])) for i in (0, 1)]


def _store_rounded(builder: Any, array: Any, at: Any, vector: Any, bits: int) -> Any:
    """Emit code that rounds a vector and stores it at array[at] as integers of so many bits.

    It gives the rounded values as floats.
    """
    # Adding 1.5·2²³ leaves the nearest whole number in the lowest bits.
    shift = _all(_FLOATS, 1.5 * 2**23)
    shifted, base = (
        builder.bitcast(v, _integers(32)) for v in (builder.fadd(vector, shift), shift)
    )
    narrow = builder.trunc(shifted, _integers(bits))
    builder.store(narrow, address(builder, array, at, narrow.type), align=4)
    return builder.sitofp(builder.sub(shifted, base), _FLOATS)


@instruction(VECTOR, None, types.intp, VECTOR)
def store_shorts(builder: Any, array: Any, at: Any, vector: Any) -> Any:
    """`store_shorts(array, at, vector)`: store the vector rounded to int16 at offset `at`.

    It fills `LANES` / 2 places, and returns the rounded values as floats.
    """
    return _store_rounded(builder, array, at, vector, 16)


@instruction(VECTOR, None, types.intp, VECTOR)
def store_bytes(builder: Any, array: Any, at: Any, vector: Any) -> Any:
    """`store_bytes(array, at, vector)`: store the vector rounded to int8 at offset `at`.

    It fills `LANES` / 4 places, and returns the rounded values as floats.
    """
    return _store_rounded(builder, array, at, vector, 8)


@tile_sums
def dot_shorts(builder: Any, a: Any, b: Any, sums: Any) -> Any:
    """Dot products of int16 rows: emit the step that adds a·b to each lane's int32 sum.

    `tile_sums` makes the loop around it.
    """
    total = builder.bitcast(sums, _integers(32))
    a = builder.bitcast(a, _integers(16, 2))
    b = builder.bitcast(b, _integers(16, 2))
    if IS_ARM:  # NEON multiplies and adds in one step, but does not add neighbours
        for half in zip(_even_and_odd(builder, a), _even_and_odd(builder, b), strict=True):
            total = builder.add(total, builder.mul(*(builder.sext(v, total.type) for v in half)))
    else:
        products = builder.mul(builder.sext(a, _integers(32, 2)), builder.sext(b, _integers(32, 2)))
        total = builder.add(total, builder.add(*_even_and_odd(builder, products)))
    return builder.bitcast(total, _FLOATS)


@instruction(VECTOR, VECTOR)
def total_of_shorts(builder: Any, sums: Any) -> Any:
    """`total_of_shorts(sums)`: convert the int32 sums of `dot_shorts` to float32."""
    return builder.sitofp(builder.bitcast(sums, _integers(32)), _FLOATS)


@instruction(VECTOR, VECTOR)
def to_unsigned(builder: Any, a: Any) -> Any:
    """`to_unsigned(a)`: add 128 to each signed byte of a vector, making it unsigned."""
    flipped = builder.xor(builder.bitcast(a, _integers(8, 4)), _all(_integers(8, 4), -128))
    return builder.bitcast(flipped, _FLOATS)


@tile_sums
def dot_bytes(builder: Any, a: Any, b: Any, sums: Any) -> Any:
    """Dot products of int8 rows: emit the step that adds a·b to each lane's two int16 sums.

    `tile_sums` makes the loop around it. The sums may wrap.

    a is unsigned and b signed. The sum of two neighbouring products must fit int16.
    """
    wide = _integers(32, 2)
    narrow = _integers(16, 2)
    a, b = (_even_and_odd(builder, builder.bitcast(v, _integers(8, 4))) for v in (a, b))
    both = builder.add(
        *(builder.mul(builder.zext(a[i], wide), builder.sext(b[i], wide)) for i in (0, 1))
    )
    for beyond, end in (("<", _all(wide, -(2**15))), (">", _all(wide, 2**15 - 1))):
        both = builder.select(builder.icmp_signed(beyond, both, end), end, both)
    total = builder.add(builder.bitcast(sums, narrow), builder.trunc(both, narrow))
    return builder.bitcast(total, _FLOATS)


@instruction(VECTOR, VECTOR, types.int32)
def total_of_bytes(builder: Any, sums: Any, excess: Any) -> Any:
    """`total_of_bytes(sums, excess)`: add each lane's two sums of `dot_bytes`, less `excess`.

    The result is float32, and must fit int16.
    """
    both = builder.bitcast(sums, _integers(32))
    half = _all(_integers(32), 16)
    total = builder.sub(
        builder.add(both, builder.lshr(both, half)), broadcast(builder, excess, LANES)
    )
    return builder.sitofp(builder.ashr(builder.shl(total, half), half), _FLOATS)
