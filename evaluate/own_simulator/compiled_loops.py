"""Stopping a compiled `while` loop, which no signal can interrupt."""

from typing import Any

import numba
from numba.core import compiler, compiler_machinery, ir, ir_utils, untyped_passes
from numba.core.analysis import compute_cfg_from_blocks
from numba.extending import intrinsic

from formulasmith.evaluate.own_simulator.compiled_formula import raise_unless, word_of_block
from formulasmith.evaluate.own_simulator.deciding import STOP


@intrinsic  # type: ignore[untyped-decorator]
def _stop_if_told(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        # An atomic load, because a plain one would be moved out of the loop.
        told = builder.load_atomic(word_of_block(builder, STOP), "monotonic", 8)
        raise_unless(context, builder, builder.icmp_signed("==", told, told.type(0)))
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
    """Each `while` loop that it compiles raises once the block's STOP is set."""

    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_CheckInWhileLoops, untyped_passes.IRProcessing)
        passes.finalize()
        return [passes]
