"""A numba type that holds 16 numbers, so that kernels read as scalar code and run as vector code.

A *lane* is one of the 16 positions, and *flags* are lanes of booleans.

LLVM's loop vectoriser gives up silently on rows that may overlap, on `log` and on loops that end at different times
in different episodes. With explicit lanes none of that matters, and LLVM still chooses the instructions for the
machine. Arithmetic, comparisons and bit operators work on lanes, and a scalar operand is converted to the lanes'
type. Memory accesses are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np import arrayobj
from numpy.typing import NDArray

WIDTH = 16

Lanes = Any
"""The annotation for a vector of WIDTH numbers or flags."""


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Any) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), WIDTH))


_FLAGS = _LanesType(types.boolean)
_INT = ir.IntType(32)


def _numbers(values: Any) -> Any:
    return ir.Constant(ir.VectorType(_INT, WIDTH), list(values))


def _repeat(builder: Any, scalar: Any) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, WIDTH), ir.Undefined)
    return builder.shuffle_vector(
        builder.insert_element(blank, scalar, _INT(0)), blank, _numbers([0] * WIDTH)
    )


class _Emitter:
    """The context for generating one operation's LLVM IR: the builder, and the operands with their numba types."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.types, self.result = signature.args, signature.return_type

    def lanes(self, index: int, wanted: Any) -> Any:
        """Operand `index` as a vector. A scalar is cast to the dtype of `wanted` and broadcast."""
        value, given = self.values[index], self.types[index]
        if isinstance(given, _LanesType):
            return value
        return _repeat(self.builder, self.context.cast(self.builder, value, given, wanted.dtype))

    def address(self) -> Any:
        """A vector pointer to `array[offset]`, where the array and the offset are the first two operands."""
        model = self.context.data_model_manager[self.types[0]]
        offset = self.context.cast(self.builder, self.values[1], self.types[1], types.intp)
        lanes = self.context.get_value_type(_LanesType(self.types[0].dtype))
        return self.builder.bitcast(
            self.builder.gep(model.get(self.builder, self.values[0], "data"), [offset]), lanes.as_pointer()
        )

    def llvm(self, name: str, *operands: Any) -> Any:
        kind = operands[0].type
        suffix = f"v{WIDTH}f{32 if kind.element == ir.FloatType() else 64}"
        signature = ir.FunctionType(kind, [kind] * len(operands))
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}.{suffix}")
        return self.builder.call(function, operands)

    @property
    def has_mask_registers(self) -> bool:
        return "+avx512f" in self.context.codegen().magic_tuple()[2]

    def flag_bits(self) -> Any:
        return self.builder.bitcast(self.values[0], ir.IntType(WIDTH))


def _common(*operands: Any) -> Any:
    """The one lanes type among the operands; None if there is none, or more than one."""
    found = {operand for operand in operands if isinstance(operand, _LanesType)}
    return found.pop() if len(found) == 1 else None


def _operation(result: Callable[..., Any], emit: Callable[[_Emitter], Any]) -> Callable[..., Any]:
    """An intrinsic whose type is `result(*operand types)`."""

    def typed(*operands: Any) -> Any:
        return result(*operands)(*operands), lambda *generation: emit(_Emitter(*generation))

    by_count = (
        lambda _: typed(),
        lambda _, a: typed(a),
        lambda _, a, b: typed(a, b),
        lambda _, a, b, c: typed(a, b, c),
        lambda _, a, b, c, d: typed(a, b, c, d),
    )
    return intrinsic(by_count[result.__code__.co_argcount])  # type: ignore[no-any-return]


def _overload(function: Any, real: str, whole: str, comparison: str = "") -> None:
    """Define a Python operator on lanes. `real` and `whole` name the IR builder's methods for floats and integers."""

    def result(a: Any, b: Any) -> Any:
        return _FLAGS if comparison and _common(a, b) else _common(a, b)

    def lower(*generation: Any) -> Any:
        e = _Emitter(*generation)
        kind = _common(*e.types)
        name = real if isinstance(kind.dtype, types.Float) else whole
        if not getattr(kind.dtype, "signed", True):
            name = {"ashr": "lshr", "icmp_signed": "icmp_unsigned"}.get(name, name)
        return getattr(e.builder, name)(*filter(None, [comparison]), e.lanes(0, kind), e.lanes(1, kind))

    type_callable(function)(lambda _: result)
    for operands in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(function, *operands)(lower)


for _name, _real, _whole in (
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", ""),
    ("and", "", "and_"),
    ("or", "", "or_"),
    ("xor", "", "xor"),
    ("lshift", "", "shl"),
    ("rshift", "", "ashr"),
):
    _overload(getattr(operator, f"__{_name}__"), _real, _whole)
    _overload(getattr(operator, f"__i{_name}__"), _real, _whole)
for _name, _sign in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "=="), ("ne", "!=")):
    _overload(
        getattr(operator, _name), "fcmp_unordered" if _sign == "!=" else "fcmp_ordered", "icmp_signed", _sign
    )


def _convert(e: _Emitter) -> Any:
    source, target = e.types[0].dtype, e.result.dtype
    if source == target:
        return e.values[0]
    if isinstance(source, types.Float) and isinstance(target, types.Float):
        name = "fpext" if target.bitwidth > source.bitwidth else "fptrunc"
    elif isinstance(target, types.Float):
        name = "sitofp" if getattr(source, "signed", False) else "uitofp"
    elif isinstance(source, types.Float):
        name = "fptosi"
    else:
        return _reinterpret(e)
    return getattr(e.builder, name)(e.values[0], e.context.get_value_type(e.result))


def _reinterpret(e: _Emitter) -> Any:
    return e.builder.bitcast(e.values[0], e.context.get_value_type(e.result))


class _VolatileStore(ir.StoreInstr):  # type: ignore[misc]
    def descr(self, text: list[str]) -> None:
        super().descr(text)
        text[-1] = text[-1].replace("store ", "store volatile ", 1)


def _write(e: _Emitter, value: Any, address: Any) -> Any:
    written = e.builder.store(value, address, align=1)
    # The store is volatile, or LLVM would fold a load, a select and a store into a masked store, which AMD before Zen 4
    # runs very slowly.
    if not e.has_mask_registers:
        written.__class__ = _VolatileStore
    return e.context.get_dummy_value()


def _store(e: _Emitter) -> Any:
    return _write(e, e.lanes(2, _LanesType(e.types[0].dtype)), e.address())


def _store_where(e: _Emitter) -> Any:
    address = e.address()
    return _write(e, e.builder.select(*e.values[2:], e.builder.load(address, align=1)), address)


def _load_first(e: _Emitter) -> Any:
    address, lanes = e.address(), e.context.get_value_type(e.result)
    count = e.context.cast(e.builder, e.values[2], e.types[2], types.int64)
    wanted = e.builder.icmp_signed(
        "<", ir.Constant(ir.VectorType(count.type, WIDTH), list(range(WIDTH))), _repeat(e.builder, count)
    )
    last = e.builder.gep(
        e.builder.bitcast(address, lanes.element.as_pointer()), [e.builder.sub(count, count.type(1))]
    )
    name = f"llvm.masked.load.v{WIDTH}{lanes.element.intrinsic_name}.p0"
    signature = ir.FunctionType(lanes, [address.type, _INT, wanted.type, lanes])
    function = cgutils.get_or_insert_function(e.builder.module, signature, name)
    return e.builder.call(function, [address, _INT(1), wanted, _repeat(e.builder, e.builder.load(last))])


def _largest(e: _Emitter) -> Any:
    values, half = e.values[0], WIDTH // 2
    while half:
        others = e.builder.shuffle_vector(values, values, _numbers(lane ^ half for lane in range(WIDTH)))
        values, half = (
            e.builder.select(e.builder.fcmp_ordered(">", values, others), values, others),
            half // 2,
        )
    return e.builder.extract_element(values, _INT(0))


def _lane_addresses(e: _Emitter) -> list[Any]:
    first = e.builder.bitcast(e.address(), e.context.get_value_type(e.types[0].dtype).as_pointer())
    return [e.builder.gep(first, [e.builder.extract_element(e.values[2], _INT(i))]) for i in range(WIDTH)]


def _gather(e: _Emitter) -> Any:
    result = ir.Constant(e.context.get_value_type(e.result), ir.Undefined)
    for i, address in enumerate(_lane_addresses(e)):
        result = e.builder.insert_element(result, e.builder.load(address), _INT(i))
    return result


def _scatter(e: _Emitter) -> Any:
    for i, address in enumerate(_lane_addresses(e)):
        e.builder.store(e.builder.extract_element(e.values[3], _INT(i)), address)
    return e.context.get_dummy_value()


def _zeros(e: _Emitter) -> Any:
    sizes = (
        cgutils.unpack_tuple(e.builder, e.values[0])
        if isinstance(e.types[0], types.BaseTuple)
        else e.values[:1]
    )
    array = arrayobj._empty_nd_impl(e.context, e.builder, e.result, sizes)
    cgutils.memset(e.builder, array.data, e.builder.mul(array.itemsize, array.nitems), 0)
    return array._getvalue()


def _elementwise(name: str) -> Callable[..., Any]:
    return _operation(lambda x: x, lambda e: e.llvm(name, e.values[0]))


load = _operation(
    lambda array, offset: _LanesType(array.dtype), lambda e: e.builder.load(e.address(), align=1)
)
load_first = _operation(lambda array, offset, count: _LanesType(array.dtype), _load_first)
"""Reads only `count` numbers, and repeats the last in the other lanes."""
store = _operation(lambda array, offset, value: types.none, _store)
store_where = _operation(lambda array, offset, flags, value: types.none, _store_where)
gather = _operation(lambda array, offset, places: _LanesType(array.dtype), _gather)
scatter = _operation(lambda array, offset, places, value: types.none, _scatter)

# `like` is lanes, an array or a NumPy type: whatever has the wanted dtype.
zeros: Callable[[Any, Any], NDArray[Any]] = _operation(
    lambda shape, like: types.Array(like.dtype, getattr(shape, "count", 1), "C"), _zeros
)
"""A replacement for `np.zeros`, which numba would compile anew for each type. Sizes must be int64."""
full = _operation(lambda scalar, like: _LanesType(like.dtype), lambda e: e.lanes(0, e.result))
convert = _operation(lambda x, like: _LanesType(like.dtype), _convert)
from_bits = _operation(lambda x, like: _LanesType(like.dtype), _reinterpret)
bits = _operation(lambda x: _LanesType(types.Integer.from_bitwidth(x.dtype.bitwidth)), _reinterpret)
has_mask_registers = _operation(lambda: types.boolean, lambda e: ir.IntType(1)(e.has_mask_registers))
is_single = _operation(lambda x: types.boolean, lambda e: ir.IntType(1)(e.types[0].dtype.bitwidth == 32))

where = _operation(
    lambda flags, a, b: _common(a, b),
    lambda e: e.builder.select(e.values[0], e.lanes(1, e.result), e.lanes(2, e.result)),
)
negate = _operation(lambda x: x, lambda e: e.builder.fneg(e.values[0]))
opposite = _operation(lambda flags: flags, lambda e: e.builder.not_(e.values[0]))
flag_bits = _operation(lambda flags: types.int64, lambda e: e.builder.zext(e.flag_bits(), ir.IntType(64)))
"""Lane i's flag as bit i of an integer, which is true if any flag is set."""
lowest_flag: Callable[[Lanes], int] = _operation(
    lambda flags: types.int64,
    lambda e: e.builder.zext(e.builder.cttz(e.flag_bits(), ir.IntType(1)(0)), ir.IntType(64)),
)
every = _operation(
    lambda flags: types.boolean, lambda e: e.builder.icmp_signed("==", e.flag_bits(), ir.IntType(WIDTH)(-1))
)
count = _operation(
    lambda flags: types.int64, lambda e: e.builder.zext(e.builder.ctpop(e.flag_bits()), ir.IntType(64))
)

lane = _operation(lambda x, index: x.dtype, lambda e: e.builder.extract_element(*e.values))
largest = _operation(lambda x: x.dtype, _largest)
"""The maximum over the lanes, none of which may be NaN."""
shift_in = _operation(
    lambda before, x: x,
    lambda e: e.builder.shuffle_vector(*e.values, _numbers(range(WIDTH - 1, 2 * WIDTH - 1))),
)
"""`x` moved up by one lane, with the last lane of `before` in the first."""
lane_numbers = _operation(lambda: _LanesType(types.int32), lambda e: _numbers(range(WIDTH)))

multiply_add = _operation(
    lambda a, b, c: _common(a, b, c), lambda e: e.llvm("fmuladd", *(e.lanes(i, e.result) for i in range(3)))
)
sqrt = _elementwise("sqrt")
absolute = _elementwise("fabs")
floor = _elementwise("floor")
libm_log = _elementwise("log")
libm_exp = _elementwise("exp")
