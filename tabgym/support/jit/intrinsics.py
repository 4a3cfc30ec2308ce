"""Machine instructions and primitives that Numba does not offer."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _fused_multiply_add(context: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, _, args: builder.fma(*args)


def _multiply_add(context: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused if the processor has an instruction for that."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        double = ir.DoubleType()
        kind = ir.FunctionType(double, [double] * 3)
        return builder.call(builder.module.declare_intrinsic("llvm.fmuladd", [double], kind), args)

    return types.float64(types.float64, types.float64, types.float64), generate


def _to_bits(context: Any, number: Any) -> Any:
    """The bits of a float, as an int64."""
    return types.int64(types.float64), lambda context, builder, _, args: builder.bitcast(
        *args, ir.IntType(64)
    )


def _from_bits(context: Any, bits: Any) -> Any:
    """The float that has these bits."""
    return types.float64(types.int64), lambda context, builder, _, args: builder.bitcast(
        *args, ir.DoubleType()
    )


def _prefetch(context: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. The index may be out of range."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        word = ir.IntType(32)
        pointer = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", fnty=kind)
        builder.call(function, [builder.bitcast(address, pointer), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.void(array, index), generate


def strip(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Generate code that drops the reference counts of the arrays within a value."""
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = array.meminfo.type(None)
        array.parent = array.parent.type(None)
        return array._getvalue()
    if isinstance(kind, types.BaseTuple):
        for i, item in enumerate(kind):
            stripped = strip(context, builder, item, builder.extract_value(value, i))
            value = builder.insert_value(value, stripped, i)
        return value
    if context.enable_nrt:
        context.nrt.incref(builder, kind, value)
    return value


def _borrow(context: Any, value: Any) -> Any:
    """Arrays, or nested tuples of them, without reference counts: valid while the caller holds the originals.

    Passing counted arrays to a function costs two atomic operations each, more than a whole update does.
    """

    return value(value), lambda context, builder, _, args: strip(context, builder, value, args[0])


def _multiply_high(context: Any, a: Any, b: Any) -> Any:
    """The upper 64 bits of the product of two unsigned 64-bit integers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), generate


def _pick(context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true if condition else if_false` without a branch, for a condition that is random."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    kind = context.unify_types(types.unliteral(if_true), types.unliteral(if_false))
    return kind(types.boolean, kind, kind), generate


def _opaque(context: Any, value: Any) -> Any:
    """An integer that the compiler knows nothing about, so that it cannot turn a mask back into a branch."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        return builder.asm(kind, "", "=r,0", args, side_effect=False)

    return types.int64(types.int64), generate


to_bits = intrinsic(_to_bits)
from_bits = intrinsic(_from_bits)
opaque = intrinsic(_opaque)
pick = intrinsic(_pick)
borrow = intrinsic(_borrow)
multiply_high = intrinsic(_multiply_high)
fused_multiply_add = intrinsic(_fused_multiply_add)
multiply_add = intrinsic(_multiply_add)
prefetch = intrinsic(_prefetch)
