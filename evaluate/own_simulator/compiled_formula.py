"""What numba needs to compile a user's episode: the `formula` object, and a way to stop a loop.

Only worker processes import this, so a user's own numba is not changed.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import binding
from llvmlite import ir as llvm
from numba.core import compiler, compiler_machinery, ir, ir_utils, untyped_passes
from numba.core.analysis import compute_cfg_from_blocks
from numba.extending import intrinsic, overload, overload_method

from formulasmith.evaluate.own_simulator.deciding import (
    ENDLESS,
    MEMORY,
    RESULT,
    SHARED,
    STOP,
    STRIDE,
    USED,
    decide,
    pointer,
)
from formulasmith.formulas.simd import WIDTH, convert, load, load_first, store

# Compiled code finds these by name, since code that holds an address cannot be cached.
_BLOCK_SYMBOL, _DECIDE_SYMBOL = "formulasmith_block", "formulasmith_decide"
_decide = numba.types.ExternalFunction(_DECIDE_SYMBOL, numba.int64(numba.int64, numba.int64))
_INLINED = {"forceinline": True, "boundscheck": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def link(block_address: int) -> None:
    binding.add_symbol(_BLOCK_SYMBOL, block_address)
    binding.add_symbol(_DECIDE_SYMBOL, decide().address)


class CompiledFormula(NamedTuple):
    arguments: int


def _symbol_address(builder: Any) -> Any:
    word = llvm.IntType(64)
    symbol = builder.module.globals.get(_BLOCK_SYMBOL) or llvm.GlobalVariable(
        builder.module, llvm.ArrayType(word, 0), _BLOCK_SYMBOL
    )
    return builder.ptrtoint(symbol, word)


@intrinsic  # type: ignore[untyped-decorator]
def block_address(_: Any) -> Any:
    return numba.int64(), lambda context, builder, signature, operands: _symbol_address(builder)


def _is_number(kind: Any) -> bool:
    return isinstance(kind, numba.types.Integer | numba.types.Float | numba.types.Boolean)


def _length(arguments: Any) -> int:
    raise NotImplementedError


@overload(_length, jit_options=_INLINED, strict=False)  # type: ignore[untyped-decorator]
def _length_of(arguments: Any) -> Any:
    """The length that all but the numbers share, -1 if all are numbers, and 0 if they differ."""
    if not len(arguments):
        return lambda arguments: -1
    if _is_number(arguments[0]):
        return lambda arguments: _length(arguments[1:])
    return lambda arguments: len(arguments[0]) if _length(arguments[1:]) in (-1, len(arguments[0])) else 0


def _write(arguments: Any, row: int, options: int) -> bool:
    raise NotImplementedError


@overload(_write, jit_options=_INLINED, strict=False)  # type: ignore[untyped-decorator]
def _write_rows(arguments: Any, row: Any, options: Any) -> Any:
    """Whether they suit the plan, which expects some to be numbers."""
    if not len(arguments):
        return lambda arguments, row, options: True

    def write(arguments: Any, row: int, options: int) -> bool:
        block = pointer(block_address(), np.int64)
        suits = True
        if block[USED] >> row & 1:
            memory = numba.carray(pointer(block[MEMORY] + 8 * row * block[STRIDE], np.float64), options)
            suits = _write_row(arguments[0], memory, options, block[SHARED] >> row & 1)
        return _write(arguments[1:], row + 1, options) & suits

    return write


def _write_row(argument: Any, row: Any, options: int, shared: int) -> bool:
    raise NotImplementedError


@overload(_write_row, jit_options=_INLINED, strict=False)  # type: ignore[untyped-decorator]
def _write_one_row(argument: Any, row: Any, options: Any, shared: Any) -> Any:
    def write_number(argument: Any, row: Any, options: int, shared: int) -> bool:
        for i in range(0, WIDTH if shared else options, WIDTH):
            store(row, i, argument)
        return True

    def write_each(argument: Any, row: Any, options: int, shared: int) -> bool:
        # The spare lanes repeat the last option, for which `log` and `exp` then cost nothing more.
        store(row, (options - 1) // WIDTH * WIDTH, argument[options - 1])
        for option in range(options):
            row[option] = argument[option]
        return not shared

    def write_lanes(argument: Any, row: Any, options: int, shared: int) -> bool:
        whole = (options - 1) // WIDTH * WIDTH
        for i in range(0, whole, WIDTH):
            store(row, i, convert(load(argument, i), row))
        store(row, whole, convert(load_first(argument, whole, options - whole), row))
        return not shared

    if _is_number(argument):
        return write_number
    is_plain = isinstance(argument, numba.types.Array) and (argument.ndim, argument.layout) == (1, "C")
    return write_lanes if is_plain and argument.dtype in (numba.float64, numba.int64) else write_each


@numba.njit(**_INLINED)  # type: ignore[untyped-decorator]
def _decided(formula: CompiledFormula, arguments: Any) -> tuple[int, int]:
    """The best option and their number. For anything unusual it gives ENDLESS, and Python plays the episode."""
    options = abs(_length(arguments))
    fits = len(arguments) == formula.arguments and 0 < options <= pointer(block_address(), np.int64)[STRIDE]
    return (_decide(block_address(), options) if fits and _write(arguments, 0, options) else ENDLESS), options


@overload_method(numba.types.BaseNamedTuple, "best", jit_options=_INLINED, strict=False)  # type: ignore[untyped-decorator]
def _best(formula: Any, *arguments: Any) -> Any:
    def best(formula: Any, *arguments: Any) -> int:
        option = _decided(formula, arguments)[0]
        if option == ENDLESS:
            raise RuntimeError
        return int(option)

    return best if formula.instance_class is CompiledFormula else None


@overload_method(numba.types.BaseNamedTuple, "values", jit_options=_INLINED, strict=False)  # type: ignore[untyped-decorator]
def _values(formula: Any, *arguments: Any) -> Any:
    def values(formula: Any, *arguments: Any) -> Any:
        option, options = _decided(formula, arguments)
        if option == ENDLESS:
            raise RuntimeError
        block = pointer(block_address(), np.int64)
        return numba.carray(pointer(block[MEMORY] + 8 * block[RESULT], np.float64), options).copy()

    return values if formula.instance_class is CompiledFormula else None


@overload_method(numba.types.NumPyRandomGeneratorType, "choice", strict=False)  # type: ignore[untyped-decorator]
def _choice(rng: Any, a: Any, p: Any = None) -> Any:
    """numba lacks it. This is one draw, and it takes the same random numbers as NumPy's."""
    if not isinstance(a, numba.types.Integer):
        return lambda rng, a, p=None: a[rng.choice(len(a), p=p)]
    if p is None or isinstance(p, numba.types.NoneType | numba.types.Omitted):
        return lambda rng, a, p=None: rng.integers(0, a)

    def weighted(rng: Any, a: int, p: Any = None) -> int:
        chances = np.asarray(p)
        running = np.cumsum(chances)
        if len(chances) != a or chances.min() < 0 or not abs(running[-1] - 1) < 1e-8:
            raise ValueError
        return int(np.searchsorted(running / running[-1], rng.random(), side="right"))

    return weighted


@intrinsic  # type: ignore[untyped-decorator]
def _stop_if_told(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        word = llvm.IntType(64)
        address = builder.add(_symbol_address(builder), word(8 * STOP))
        # An atomic load, because a plain one would be moved out of the loop.
        told = builder.load_atomic(builder.inttoptr(address, word.as_pointer()), "monotonic", 8)
        with builder.if_then(builder.icmp_signed("!=", told, word(0)), likely=False):
            context.call_conv.return_user_exc(builder, RuntimeError, ())
        return context.get_dummy_value()

    return numba.none(), generate


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _CheckInWhileLoops(compiler_machinery.FunctionPass):  # type: ignore[misc]
    _name = "formulasmith_check_in_while_loops"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks
        for header in compute_cfg_from_blocks(blocks).loops():
            block = blocks[header]
            if not any(block.find_exprs("iternext")):
                function, result = (block.scope.redefine(name, block.loc) for name in ("$check", "$checked"))
                block.body[:0] = [
                    ir.Assign(ir.Global("_stop_if_told", _stop_if_told, block.loc), function, block.loc),
                    ir.Assign(ir.Expr.call(function, (), (), block.loc), result, block.loc),
                ]
        state.func_ir._definitions = ir_utils.build_definitions(blocks)
        return True


class StoppableCompiler(compiler.CompilerBase):  # type: ignore[misc]
    """No signal can interrupt compiled code, so each `while` loop looks at the block's STOP."""

    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_CheckInWhileLoops, untyped_passes.IRProcessing)
        passes.finalize()
        return [passes]
