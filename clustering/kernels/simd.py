"""Explicit vector values for kernels.

LLVM does not keep a tile of running sums in registers by itself. A `Vector` is `LANES` float32
values that it does keep there, on any CPU. Vectors take `+ - * /`, and the functions below. Lanes
never mix, except in `sum_lanes`, so results do not depend on `LANES`; nothing laid out by `LANES`
may leave a task, since another worker may have another CPU.

Loads and stores check no bounds. `array` is C-contiguous float32 and `at` a flat offset into it.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

Vector: TypeAlias = Any

# Four to six vectors of sums and one of data must fit the registers: 32 of 16 floats with AVX-512,
# otherwise 16 of 8 (AVX2) or 32 of 4 (NEON).
CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
LANES = 64 if "+avx512f" in CPU_FEATURES else 16

CACHE_LINE = 16  # float32 values

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_FMA = f"llvm.fmuladd.v{LANES}f32"


class _VectorType(types.Type):  # type: ignore[misc]
    """numba's type for a vector of `LANES` float32 values."""


VECTOR = _VectorType("float32 vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def instruction(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *llvm_values)` into a function that kernels can call.

    `arguments` are numba types; `None` stands for any array, which `emit` gets as its data pointer.
    """

    def define(emit: Callable[..., Any]) -> Any:
        """Wrap a function that emits LLVM code as a numba intrinsic."""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            """Emit the code for one call, with each array replaced by its data pointer."""
            unpacked = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            emitted = emit(builder, *unpacked)
            return context.get_dummy_value() if emitted is None else emitted

        def resolve(*given: Any) -> Any:
            """Give numba the signature and the code generator for these argument types."""
            return result(*(a or g for a, g in zip(arguments, given, strict=True))), generate

        # numba counts an intrinsic's arguments from its signature.
        typers: list[Callable[..., Any]] = [
            lambda _, a: resolve(a),
            lambda _, a, b: resolve(a, b),
            lambda _, a, b, c: resolve(a, b, c),
            lambda _, a, b, c, d: resolve(a, b, c, d),
            lambda _, a, b, c, d, e: resolve(a, b, c, d, e),
        ]
        return intrinsic(typers[len(arguments) - 1])

    return define


def address(builder: Any, data: Any, at: Any, vector_type: Any) -> Any:
    """Emit the LLVM code for a pointer to the vector that starts at `data[at]`."""
    return builder.bitcast(builder.gep(data, [at]), vector_type.as_pointer())


def broadcast(builder: Any, value: Any, count: int) -> Any:
    """Emit the LLVM code for a vector of `count` copies of a scalar."""
    empty = ir.VectorType(value.type, count)(ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return _shuffle(builder, first, empty, [0] * count)


def _shuffle(builder: Any, a: Any, b: Any, lanes: Sequence[int]) -> Any:
    """Emit the LLVM code for a vector of these lanes of a and b; b's are numbered after a's."""
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


def _call(builder: Any, name: str, *values: Any, result: Any = _FLOATS) -> Any:
    """Emit a call to the LLVM intrinsic with this name, declaring it if need be."""
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


@instruction(VECTOR, None, types.intp)
def load(builder: Any, array: Any, at: Any) -> Any:
    """`load(array, at)`: read the `LANES` values from flat offset `at` on, as a vector."""
    return builder.load(address(builder, array, at, _FLOATS), align=4)


@instruction(VECTOR, None, types.intp, types.int32)
def load_first(builder: Any, array: Any, at: Any, count: Any) -> Any:
    """`load_first(array, at, count)`: up to `count` values, then zeros. Nothing further is read."""
    place = address(builder, array, at, _FLOATS)
    result = cgutils.alloca_once(builder, _FLOATS)
    # Without masked loads, as on NEON, the second branch goes lane by lane.
    with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES))) as (whole, part):
        with whole:
            builder.store(builder.load(place, align=4), result)
        with part:
            lanes = ir.VectorType(count.type, LANES)(list(range(LANES)))
            inside = builder.icmp_signed("<", lanes, broadcast(builder, count, LANES))
            given = [place, ir.IntType(32)(4), inside, _FLOATS(None)]
            builder.store(_call(builder, f"llvm.masked.load.v{LANES}f32.p0", *given), result)
    return builder.load(result)


@instruction(types.void, None, types.intp, VECTOR)
def store(builder: Any, array: Any, at: Any, vector: Any) -> None:
    """`store(array, at, vector)`: write a vector's `LANES` values from flat offset `at` on."""
    builder.store(vector, address(builder, array, at, _FLOATS), align=4)


@instruction(VECTOR, types.float32)
def splat(builder: Any, value: Any) -> Any:
    """`splat(value)`: a vector with the value in every lane."""
    return broadcast(builder, value, LANES)


@instruction(VECTOR, None, types.intp)
def splat_at(builder: Any, array: Any, at: Any) -> Any:
    """`splat_at(array, at)`: a vector with the value at flat offset `at` in every lane."""
    return broadcast(builder, builder.load(builder.gep(array, [at])), LANES)


@instruction(VECTOR, VECTOR, VECTOR, VECTOR)
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """`fma(a, b, c)`: a·b + c, lane by lane, as one fused instruction."""
    return _call(builder, _FMA, a, b, c)


def add_squared_gap(builder: Any, a: Any, b: Any, total: Any) -> Any:
    """Emit the LLVM code for total + (a − b)², on vectors."""
    gap = builder.fsub(a, b)
    return _call(builder, _FMA, gap, gap, total)


def tile_sums(add: Callable[[Any, Any, Any, Any], Any], size: int = 4) -> Any:
    """Make the compiled inner loop that compares a panel of rows with `size` other rows.

    It is called as `f(panel, at, rows, starts, count)`.

    For each of `size` starts it gives the total that `add(builder, a, b, total)` builds up over
    j < count, where a is the vector at panel[at + j·LANES] and b is rows[start + j] in every lane.
    The loop is emitted whole so that it can forbid unrolling, which for AMD's CPUs LLVM does until
    the sums no longer fit AVX2's registers.
    """
    totals_type = types.UniTuple(VECTOR, size)
    starts_type = types.UniTuple(types.intp, size)

    @instruction(totals_type, None, types.intp, None, starts_type, types.intp)
    def loop(builder: Any, panel: Any, at: Any, rows: Any, starts: Any, count: Any) -> Any:
        """Emit the loop over `count` columns, which keeps one vector of sums for each start."""
        totals = [cgutils.alloca_once_value(builder, _FLOATS(None)) for _ in range(size)]
        firsts = [builder.gep(rows, [start]) for start in cgutils.unpack_tuple(builder, starts)]
        with cgutils.for_range(builder, count) as turn:
            place = builder.add(at, builder.mul(turn.index, at.type(LANES)))
            a = builder.load(address(builder, panel, place, _FLOATS), align=4)
            for first, total in zip(firsts, totals, strict=True):
                b = broadcast(builder, builder.load(builder.gep(first, [turn.index])), LANES)
                builder.store(add(builder, a, b, builder.load(total)), total)
            body = builder.block
        body.terminator.set_metadata("llvm.loop", _NotUnrolled(builder.module))
        return cgutils.pack_array(builder, [builder.load(total) for total in totals])

    return loop


def row_starts(size: int) -> Any:
    """Make `f(first, last, width)`: the offsets of `size` rows from `first`, none past `last`."""

    @instruction(types.UniTuple(types.intp, size), types.intp, types.intp, types.intp)
    def starts(builder: Any, first: Any, last: Any, width: Any) -> Any:
        """Emit the flat offsets of the rows from `first` on, repeating `last` past the end."""
        rows = [builder.add(first, first.type(i)) for i in range(size)]
        rows = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]
        return cgutils.pack_array(builder, [builder.mul(row, width) for row in rows])

    return starts


class _NotUnrolled(ir.MDValue):  # type: ignore[misc]
    """LLVM metadata that forbids unrolling a loop.

    It must list itself, which llvmlite's own nodes cannot hash.
    """

    def __init__(self, module: Any) -> None:
        """Add the metadata node to an LLVM module."""
        option = module.add_metadata(["llvm.loop.unroll.disable"])
        super().__init__(module, [self, option], name=str(len(module.metadata)))

    __eq__ = object.__eq__
    __hash__ = object.__hash__


@instruction(VECTOR, VECTOR)
def sqrt(builder: Any, a: Any) -> Any:
    """`sqrt(a)`: the square root of each lane."""
    return _call(builder, f"llvm.sqrt.v{LANES}f32", a)


@instruction(VECTOR, VECTOR, VECTOR, VECTOR, VECTOR)
def if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`if_less(a, b, then, otherwise)`: in each lane, `then` if a < b, and else `otherwise`."""
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@instruction(types.uint64, VECTOR, VECTOR)
def lanes_less(builder: Any, a: Any, b: Any) -> Any:
    """`lanes_less(a, b)`: a mask whose bit i says that a[i] < b[i]."""
    bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(LANES))
    return builder.zext(bits, ir.IntType(64))


@instruction(types.intp, types.uint64)
def first_lane(builder: Any, mask: Any) -> Any:
    """`first_lane(mask)`: the position of the lowest bit of a mask that is not zero."""
    return builder.cttz(mask, ir.IntType(1)(1))


@instruction(types.intp, types.uint64)
def count_lanes(builder: Any, mask: Any) -> Any:
    """`count_lanes(mask)`: how many bits are set."""
    return builder.ctpop(mask)


@instruction(types.float32, VECTOR)
def sum_lanes(builder: Any, a: Any) -> Any:
    """`sum_lanes(a)`: the sum of a vector's lanes, whose last bit depends on `LANES`."""
    while (half := a.type.count // 2) >= 1:
        a = builder.fadd(*(_shuffle(builder, a, a, range(i, i + half)) for i in (0, half)))
    return builder.extract_element(a, ir.IntType(32)(0))


TILE_ROWS = 16
TILE_COLUMNS = 8


@instruction(types.void, None, types.intp, types.intp, None, types.intp)
def transpose_tile(builder: Any, source: Any, at: Any, stride: Any, target: Any, to: Any) -> None:
    """Copy a tile of `TILE_ROWS` × `TILE_COLUMNS` values, transposed, into a panel.

    target[to + j·LANES + i] = source[at + i·stride + j].
    """
    pick = partial(_shuffle, builder)
    row_type = ir.VectorType(ir.FloatType(), TILE_COLUMNS)
    starts = [builder.add(at, builder.mul(stride, at.type(i))) for i in range(TILE_ROWS)]
    rows = [builder.load(address(builder, source, start, row_type), align=4) for start in starts]
    parts = [pick(a, b, range(TILE_ROWS)) for a, b in zip(rows[::2], rows[1::2], strict=True)]
    # Parting even from odd values moves one bit of the column number in front of the row number.
    for _ in range(TILE_COLUMNS.bit_length() - 1):
        pairs = list(zip(parts[::2], parts[1::2], strict=True))
        parts = [pick(a, b, range(odd, 2 * TILE_ROWS, 2)) for odd in (0, 1) for a, b in pairs]
    for j, column in enumerate(parts):
        place = builder.add(to, to.type(j * LANES))
        builder.store(column, address(builder, target, place, column.type), align=4)


SQUARE = 8


@instruction(types.void, None, types.intp, types.intp, types.intp)
def transpose_square(builder: Any, array: Any, at: Any, to: Any, stride: Any) -> None:
    """Copy a tile of `SQUARE` × `SQUARE` values, transposed, to another place in its array.

    array[to + j·stride + i] = array[at + i·stride + j].
    """
    row_type = ir.VectorType(ir.FloatType(), SQUARE)

    def place(start: Any, i: int) -> Any:
        """Emit the pointer to row i of the tile at `start`."""
        offset = builder.add(start, builder.mul(stride, at.type(i)))
        return address(builder, array, offset, row_type)

    rows = [builder.load(place(at, i), align=4) for i in range(SQUARE)]
    # Each step exchanges one bit of the row number with the same bit of the column number.
    for bit in (1, 2, 4):
        low = [j - bit + SQUARE if j & bit else j for j in range(SQUARE)]
        high = [j + bit for j in low]
        rows = [
            _shuffle(builder, rows[i & ~bit], rows[i | bit], high if i & bit else low)
            for i in range(SQUARE)
        ]
    for j, column in enumerate(rows):
        builder.store(column, place(to, j), align=4)


@instruction(types.void, None, types.intp)
def prefetch(builder: Any, array: Any, at: Any) -> None:
    """`prefetch(array, at)`: start to bring a cache line in. Harmless past the array's end."""
    pointer = builder.bitcast(builder.gep(array, [at]), cgutils.voidptr_t)
    int32 = ir.IntType(32)
    options = int32(0), int32(2), int32(1)  # read, second level, data
    _call(builder, "llvm.prefetch.p0", pointer, *options, result=ir.VoidType())


@instruction(VECTOR, VECTOR, VECTOR)
def power(builder: Any, a: Any, b: Any) -> Any:
    """`power(a, b)`: aᵇ to about six digits, for a ≥ 0 and results up to 1; never below 2⁻⁸⁰.

    LLVM's own would call the C library once a lane. The floor keeps products of results clear of
    subnormal numbers, which are slow.
    """
    integers = ir.VectorType(ir.IntType(32), LANES)

    def series(x: Any, coefficients: list[float]) -> Any:
        """Emit the polynomial in x with these coefficients, the constant first."""
        total = _FLOATS(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            total = _call(builder, _FMA, total, x, _FLOATS(coefficient))
        return total

    # a = 2ᵉ·f with f from √½ to √2, and log f = 2 artanh((f − 1)/(f + 1)).
    bits = builder.bitcast(a, integers)
    point = integers(23)
    root_half = 0x3F3504F3
    e = builder.ashr(builder.sub(bits, integers(root_half)), point)
    f = builder.bitcast(builder.sub(bits, builder.shl(e, point)), _FLOATS)
    z = builder.fdiv(builder.fsub(f, _FLOATS(1)), builder.fadd(f, _FLOATS(1)))
    artanh = series(builder.fmul(z, z), [2 / math.log(2) / i for i in (1, 3, 5, 7)])
    y = builder.fmul(b, _call(builder, _FMA, z, artanh, builder.sitofp(e, _FLOATS)))
    y = builder.select(builder.fcmp_ordered(">", y, _FLOATS(-80)), y, _FLOATS(-80))
    # 2ʸ: Taylor's series for the fraction, and the whole part added to the exponent's bits.
    whole = _call(builder, f"llvm.rint.v{LANES}f32", y)
    taylor = series(
        builder.fsub(y, whole), [math.log(2) ** i / math.factorial(i) for i in range(7)]
    )
    shift = builder.shl(builder.fptosi(whole, integers), point)
    return builder.bitcast(builder.add(builder.bitcast(taylor, integers), shift), _FLOATS)


def _define_operator(python: Any, llvm: str) -> None:
    """Let kernels apply a Python operator to two vectors, as the LLVM instruction `llvm`."""
    apply = instruction(VECTOR, VECTOR, VECTOR)(lambda builder, a, b: getattr(builder, llvm)(a, b))
    overload(python)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == VECTOR else None)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
