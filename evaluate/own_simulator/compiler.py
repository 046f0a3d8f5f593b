"""numba's compiler with one more pass, for users' simulators."""

from collections.abc import Hashable
from typing import Any

import numba
import numpy as np
from numba.core import compiler, compiler_machinery, ir, ir_utils, untyped_passes
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.errors import ConstantInferenceError
from numba.extending import intrinsic

from formulasmith.evaluate.own_simulator.compiled_formula import raise_unless, word_of_block
from formulasmith.evaluate.own_simulator.deciding import STOP
from formulasmith.evaluate.own_simulator.idioms import DRAWS, DTYPES, FUNCTIONS, REDUCTIONS

_NUMPY_REDUCTIONS = {np.linalg.norm, *(getattr(np, name) for name in REDUCTIONS if name != "norm")}


@intrinsic  # type: ignore[untyped-decorator]
def _stop_if_told(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        # An atomic load, because a plain one would be moved out of the loop.
        told = builder.load_atomic(word_of_block(builder, STOP), "monotonic", 8)
        raise_unless(context, builder, builder.icmp_signed("==", told, told.type(0)))
        return context.get_dummy_value()

    return numba.none(), generate


def _constant(block: Any, value: Any) -> Any:
    """Assign `value` to a new variable at the start of the basic block, and return that variable."""
    variable = block.scope.redefine("$constant", block.loc)
    block.body.insert(
        0, ir.Assign(ir.Global(getattr(value, "__name__", "constant"), value, block.loc), variable, block.loc)
    )
    return variable


def _check_in_while_loops(function: Any) -> None:
    """Make each `while` loop raise once `deciding.STOP` is set, because no signal can interrupt compiled code."""
    for header in compute_cfg_from_blocks(function.blocks).loops():
        block = function.blocks[header]
        if not any(block.find_exprs("iternext")):
            call = ir.Expr.call(_constant(block, _stop_if_told), (), (), block.loc)
            block.body.insert(1, ir.Assign(call, block.scope.redefine("$checked", block.loc), block.loc))


def _replace_idioms(function: Any) -> None:
    """Redirect the calls that `idioms` lists to their replacements."""

    def known(variable: Any) -> Any:
        try:
            value = function.infer_constant(variable.name)
        except ConstantInferenceError, TypeError:
            return None
        return value if callable(value) and isinstance(value, Hashable) else None

    for block in function.blocks.values():
        for call in list(block.find_exprs("call")):
            callee, source = known(call.func), ir_utils.guard(ir_utils.get_definition, function, call.func)
            method = source.attr if callee is None and getattr(source, "op", "") == "getattr" else ""
            arguments, named = [source.value, *call.args] if method else list(call.args), dict(call.kws)
            name = method or (callee.__name__ if callee in _NUMPY_REDUCTIONS else "")
            if call.vararg:
                continue
            if not named and (callee, len(arguments)) in FUNCTIONS:
                call.func = _constant(block, FUNCTIONS[callee, len(arguments)])
            elif not named and (method, len(call.args)) in DRAWS:
                call.func, call.args = _constant(block, DRAWS[method, len(call.args)]), arguments
            elif name in REDUCTIONS and len(arguments) == 1 and list(named) == ["axis"]:
                call.func, call.args, call.kws = (
                    _constant(block, REDUCTIONS[name]),
                    [*arguments, named["axis"]],
                    [],
                )
            elif callee is not isinstance:
                dtypes = {
                    v: _constant(block, DTYPES[known(v)])
                    for v in (*call.args, *named.values())
                    if known(v) in DTYPES
                }
                call.args = [dtypes.get(variable, variable) for variable in call.args]
                call.kws = [(key, dtypes.get(variable, variable)) for key, variable in named.items()]


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _Rewrite(compiler_machinery.FunctionPass):  # type: ignore[misc]
    _name = "formulasmith_rewrite"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for rewrite in (_replace_idioms, _check_in_while_loops):
            rewrite(state.func_ir)
            state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        return True


class SimulatorCompiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        # After this pass, inner functions and comprehensions are inlined, so the rewrite reaches them too.
        passes.add_pass_after(_Rewrite, untyped_passes.InlineClosureLikes)
        passes.finalize()
        return [passes]
