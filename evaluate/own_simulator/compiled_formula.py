"""The `formula` object that a simulator gets when it is compiled.

Only worker processes import this module, so its numba extensions do not reach the user's own process. Any unusual
call raises. The episode is then replayed in Python, which handles the call or reports its line.
"""

import functools
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, models, register_model

from formulasmith.evaluate.own_simulator.deciding import (
    ARGUMENTS,
    ENDLESS,
    INFINITIES,
    MEMORY,
    NANS,
    RESULT,
    SHARED,
    STRIDE,
    USED,
    decide,
    pointer,
)
from formulasmith.formulas.simd import WIDTH, convert, load, load_first, store

# Compiled code finds these by name, since code that holds an address cannot be cached.
_BLOCK_SYMBOL, _DECIDE_SYMBOL = "formulasmith_block", "formulasmith_decide"
_WORD = ir.IntType(64)
_NUMBER = (types.Integer, types.Float, types.Boolean)


def link(block_address: int) -> None:
    """Register the addresses of the block and of `decide` under the symbols that compiled code refers to."""
    binding.add_symbol(_BLOCK_SYMBOL, block_address)
    binding.add_symbol(_DECIDE_SYMBOL, decide())


def word_of_block(builder: Any, place: int) -> Any:
    """Emit an LLVM pointer to one integer of the block, which `deciding` describes."""
    module = builder.module
    block = module.globals.get(_BLOCK_SYMBOL) or ir.GlobalVariable(
        module, ir.ArrayType(_WORD, 0), _BLOCK_SYMBOL
    )
    return builder.gep(block, [_WORD(0), _WORD(place)])


def raise_unless(context: Any, builder: Any, condition: Any) -> None:
    with builder.if_then(builder.not_(condition), likely=False):
        context.call_conv.return_user_exc(builder, RuntimeError, ())


class _FormulaType(types.Dummy):  # type: ignore[misc]
    pass


register_model(_FormulaType)(models.OpaqueModel)
_FORMULA = _FormulaType("formula")


@intrinsic  # type: ignore[untyped-decorator]
def the_formula(_: Any) -> Any:
    return _FORMULA(), lambda context, *_: context.get_dummy_value()


@intrinsic  # type: ignore[untyped-decorator]
def the_block(_: Any) -> Any:
    return types.CPointer(types.int64)(), lambda context, builder, *_: word_of_block(builder, 0)


def _taken_as(kind: Any) -> Any:
    """The type to which an argument is converted, or None if it is neither a number nor a sequence of them."""
    if isinstance(kind, _NUMBER):
        return types.float64
    if isinstance(kind, types.BaseAnonymousTuple) and all(isinstance(item, _NUMBER) for item in kind):
        return types.UniTuple(types.float64, len(kind))
    is_sequence = isinstance(kind, types.List | types.ListType) or (
        isinstance(kind, types.Array) and kind.ndim == 1
    )
    return kind if is_sequence and isinstance(kind.dtype, _NUMBER) else None


def _signature(result: Any, arguments: Any, named: Any) -> Any:
    kinds = [_taken_as(types.unliteral(kind)) for kind in arguments]
    return None if named or None in kinds else templates.signature(result, *kinds)


@templates.infer_getattr
class _Methods(templates.AttributeTemplate):  # type: ignore[misc]
    key = _FormulaType

    @templates.bound_function("formula.best")  # type: ignore[untyped-decorator]
    def resolve_best(self, formula: Any, arguments: Any, named: Any) -> Any:
        return _signature(types.int64, arguments, named)

    @templates.bound_function("formula.values")  # type: ignore[untyped-decorator]
    def resolve_values(self, formula: Any, arguments: Any, named: Any) -> Any:
        return _signature(types.float64[::1], arguments, named)


def _write_number(number: float, address: int, length: int) -> None:
    row = numba.carray(pointer(address, np.float64), length)
    for i in range(0, length, WIDTH):
        store(row, i, number)


def _write_lanes(start: Any, address: int, options: int) -> None:
    """Copy a contiguous array to a row. Spare lanes repeat the last option, so `log` and `exp` cost no more on them."""
    row, array = numba.carray(pointer(address, np.float64), options), numba.carray(start, options)
    whole = (options - 1) // WIDTH * WIDTH
    for i in range(0, whole, WIDTH):
        store(row, i, convert(load(array, i), row))
    store(row, whole, convert(load_first(array, whole, options - whole), row))


def _write_each(sequence: Any, address: int, options: int) -> None:
    row = pointer(address, np.float64)
    store(numba.carray(row, options), (options - 1) // WIDTH * WIDTH, sequence[options - 1])
    for option in range(options):
        row[option] = sequence[option]


def _emit_decision(context: Any, builder: Any, kinds: Any, arguments: Any) -> tuple[Any, Any]:
    """Emit the code for one decision, and return the best option and the number of options as LLVM values.

    This is written as LLVM IR because a numba function would spend its time counting references.
    """

    def word(place: int) -> Any:
        return builder.load(word_of_block(builder, place))

    def has_bit(place: int, row: int) -> Any:
        return builder.trunc(builder.lshr(word(place), _WORD(row)), ir.IntType(1))

    sequences = [row for row, kind in enumerate(kinds) if kind != types.float64]
    lengths = [
        context.get_function(len, types.intp(kinds[row]))(builder, [arguments[row]]) for row in sequences
    ]
    options = lengths[0] if lengths else _WORD(1)
    usual = [
        builder.icmp_signed("==", word(ARGUMENTS), _WORD(len(kinds))),
        builder.icmp_unsigned("<", builder.sub(options, _WORD(1)), word(STRIDE)),
        *(builder.icmp_signed("==", length, options) for length in lengths),
        *(builder.not_(has_bit(SHARED, row)) for row in sequences),
    ]
    raise_unless(context, builder, functools.reduce(builder.and_, usual))
    for row, (kind, argument) in enumerate(zip(kinds, arguments, strict=True)):
        with builder.if_then(has_bit(USED, row), likely=True):
            address = builder.add(word(MEMORY), builder.mul(word(STRIDE), _WORD(8 * row)))
            write: Any = _write_each
            length = options
            if kind == types.float64:
                write, length = _write_number, builder.select(has_bit(SHARED, row), _WORD(1), options)
            elif (
                isinstance(kind, types.Array)
                and kind.layout == "C"
                and kind.dtype in (types.float64, types.int64)
            ):
                write, argument = _write_lanes, context.make_array(kind)(context, builder, argument).data
                kind = types.CPointer(kind.dtype)
            context.compile_internal(
                builder, write, types.none(kind, types.int64, types.int64), [argument, address, length]
            )
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_WORD, [_WORD, _WORD]), _DECIDE_SYMBOL
    )
    option = builder.call(function, [builder.ptrtoint(word_of_block(builder, 0), _WORD), options])
    raise_unless(context, builder, builder.icmp_signed("!=", option, _WORD(ENDLESS)))
    return option, options


@lower_builtin("formula.best", _FormulaType, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
def _best(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _emit_decision(context, builder, signature.args[1:], arguments[1:])[0]


def _copy_of_values(options: int) -> Any:
    block = the_block()
    if block[NANS] or block[INFINITIES]:  # Python often raises on such values, where numba would go on.
        raise ValueError
    return numba.carray(pointer(block[MEMORY] + 8 * block[RESULT], np.float64), options).copy()


@lower_builtin("formula.values", _FormulaType, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
def _values(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    options = _emit_decision(context, builder, signature.args[1:], arguments[1:])[1]
    return context.compile_internal(
        builder, _copy_of_values, templates.signature(types.float64[::1], types.int64), [options]
    )
