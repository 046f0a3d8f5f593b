"""Two ways for compiled code to call a function, both of which shorten a first run.

numba optimises every function and makes machine code for it, and then does both again in each caller. An
*inner* function is only translated, and is optimised once, inside the kernel that uses it. A *separate*
function is compiled when it is first called, so a problem pays only for the branches that it takes.
"""

import functools
import pkgutil
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, codegen, compiler, registry, types
from numba.core.typing import templates
from numba.extending import lower_builtin
lazy import llvmlite.binding as llvm


class _OuterLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def add_ir_module(self, module: Any) -> None:
        _forbid_partial_unrolling(module)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Run only the passes that shrink the code which every caller copies."""
        module.data_layout = self._codegen._data_layout
        passes, builder = _tidying_passes()
        for function in module.functions:
            if not function.is_declaration:
                passes.run(function, builder)


class _InnerLibrary(_OuterLibrary):
    """The library of an inner function, which skips module optimisation and the generation of machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _forbid_partial_unrolling(module: Any) -> None:
    """Forbid runtime unrolling: our loops have large bodies and often few iterations, so it only slows compiling."""
    option = module.add_metadata(["llvm.loop.unroll.runtime.disable"])
    for function in module.functions:
        earlier = set[int]()
        for block in function.blocks:
            earlier.add(id(block))
            if block.terminator and earlier.intersection(map(id, block.terminator.operands)):
                loop = ir.values.MDValue(module, [], str(len(module.metadata)))
                loop.operands = loop, option
                block.terminator.set_metadata("llvm.loop", loop)


def _tidying_passes() -> tuple[Any, Any]:
    passes = llvm.create_new_function_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    return passes, registry.cpu_target.target_context.codegen()._pass_builder()


def _callable_in_kernels(
    function: Callable[..., Any], result: Callable[..., Any], emit: Callable[..., Any]
) -> None:
    """Register `function` with numba: `result` maps argument types to the return type, and `emit` generates a call.

    Literal arguments are typed as their plain types, or else numba would compile the function again for each value.
    """

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            plain = tuple(map(types.unliteral, arguments))
            return result(plain)(*plain)

    templates.infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(emit)


class LeanCompiler(compiler.Compiler):  # type: ignore[misc]
    """The numba pipeline for functions that get machine code of their own: kernels and separate functions."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _OuterLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


def make_inner(function: Callable[..., Any], **options: bool) -> None:
    """Make `function` callable from kernels as an inner function. `options` are numba's compiler flags."""

    @functools.cache
    def translated(arguments: tuple[Any, ...]) -> Any:
        target, flags = registry.cpu_target, compiler.Flags()
        target.options.parse_as_flags(flags, {"nopython": True, "error_model": "numpy", **options})
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        library = _InnerLibrary(target.target_context.codegen(), function.__qualname__)
        contexts = target.typing_context, target.target_context
        return compiler.compile_extra(*contexts, function, arguments, None, flags, {}, library)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = translated(signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, values)

    _callable_in_kernels(function, lambda arguments: translated(arguments).signature.return_type, emit)


def make_separate(function: Callable[..., Any], dispatcher: Any, example_result: Any, variants: int) -> None:
    """Make `function` callable from kernels as a separate function.

    A call goes through a function pointer, one for each variant. The first call finds it null, and asks Python to
    compile or load the function.
    """
    function.dispatcher = dispatcher  # type: ignore[attr-defined]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.call_conv.get_function_type(signature.return_type, signature.args).as_pointer()
        slots = cgutils.add_global_variable(
            builder.module,
            ir.ArrayType(pointer, max(variants, 1)),
            builder.module.get_unique_name("separate"),
        )
        slots.linkage, slots.initializer = "internal", ir.Constant(slots.value_type, None)
        variant = values[0] if variants else cgutils.intp_t(0)
        slot = builder.gep(slots, [cgutils.intp_t(0), variant])
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(slot))):
            name = f"{function.__module__}:{function.__qualname__}"
            request = functools.partial(_address, name, signature, variants > 0)
            builder.store(builder.bitcast(_ask_python(context, builder, request, variant), pointer), slot)
        status, result = context.call_conv.call_function(
            builder, builder.load(slot), signature.return_type, signature.args, values
        )
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return result

    _callable_in_kernels(function, lambda arguments: numba.typeof(example_result), emit)


def _ask_python(context: Any, builder: Any, request: Callable[[int], int], number: Any) -> Any:
    """Generate code that takes the GIL, calls `request(number)` and yields the address that it returns."""
    python = context.get_python_api(builder)
    thread = python.gil_ensure()
    function, argument = (
        python.unserialize(python.serialize_object(request)),
        python.long_from_ssize_t(number),
    )
    answer = python.call_function_objargs(function, [argument])
    python.decref(function)
    python.decref(argument)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, answer)):
        python.gil_release(thread)
        context.call_conv.return_exc(builder)
    address = python.long_as_voidptr(answer)
    python.decref(answer)
    python.gil_release(thread)
    return address


def _address(name: str, signature: Any, has_variants: bool, variant: int) -> int:
    """Compile or load one variant of a separate function, and return its address."""
    # A read-only array is passed like a writable one, so both can share the compiled code.
    arguments = [
        kind.copy(readonly=False) if isinstance(kind, types.Array) else kind for kind in signature.args
    ]
    if has_variants:
        arguments[0] = types.literal(variant)
    signature = signature.replace(args=tuple(arguments))
    dispatcher = pkgutil.resolve_name(name).dispatcher
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature.args]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))
