"""The decorators of all compiled code. None uses `fastmath`, and division by zero follows IEEE and never raises."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba

from formulasmith.errors import FormulasmithError
from formulasmith.formulas import linking
from formulasmith.formulas.compile_wait import waited_for
from formulasmith.formulas.kernel_cache import KernelCache, cache_folder

# Flags are explicit everywhere, because a function otherwise inherits those of its first caller.
_FLAGS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def require_jit() -> None:
    if numba.config.DISABLE_JIT:
        raise FormulasmithError("This needs compiled kernels, which NUMBA_DISABLE_JIT turns off. Unset it.")


def _compiled_once[F: Callable[..., Any]](function: F, **flags: Any) -> Any:
    """A numba dispatcher for `function` that is cached on disk and shows progress while it compiles."""
    if numba.config.DISABLE_JIT:
        return lambda *_: require_jit()
    dispatcher = numba.njit(**_FLAGS | flags, pipeline_class=linking.LeanCompiler)(function)
    cache, compile_or_load = keep_compiled(dispatcher, cache_folder()), dispatcher.compile

    def compile_visibly(signature: Any) -> Any:
        if cache.holds(signature):
            return compile_or_load(signature)
        return waited_for(lambda: compile_or_load(signature))

    dispatcher.compile = compile_visibly
    return dispatcher


def keep_compiled(dispatcher: Any, folder: Path) -> KernelCache:
    """Cache a numba function in the folder. With nowhere to write, each process compiles for itself."""
    cache = dispatcher._cache = KernelCache(dispatcher.py_func, folder, dispatcher.targetctx.codegen())
    compile_or_load = dispatcher.compile

    def compile_alone(signature: Any) -> Any:
        with cache.locked(signature):
            return compile_or_load(signature)

    dispatcher.compile = compile_alone
    return cache


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Decorate a function that Python calls. It releases the GIL, and is compiled once and cached on disk."""
    return cast(F, _compiled_once(function))


def c_address(function: Callable[..., Any], signature: Any) -> int:
    """Compile `function` for `signature` now, and return the address at which to call it as a C function."""
    dispatcher = _compiled_once(function, no_cfunc_wrapper=False, no_cpython_wrapper=True)
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature.args]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name))


def separate[F: Callable[..., Any]](
    example_result: Any = None, allocates: bool = False, variants: int = 0
) -> Callable[[F], F]:
    """Decorate a function that kernels share or seldom need. It is compiled and cached by itself, on its first call.

    `example_result` is any value of its return type. If `variants` is given, the first argument must be below it,
    and the function is compiled separately for each value of that argument, as a constant.
    """

    def decorate(function: F) -> F:
        dispatcher = _compiled_once(function, no_cpython_wrapper=True, _nrt=allocates)
        linking.make_separate(function, dispatcher, example_result, variants)
        return function

    return decorate


def helper[F: Callable[..., Any]](function: F) -> F:
    """Decorate a function that kernels call, and that may allocate arrays."""
    linking.make_inner(function, _nrt=True, forceinline=False)
    return function


def hot[F: Callable[..., Any]](function: F) -> F:
    """Decorate a function for a kernel's inner loops. It cannot allocate, and so skips reference counting."""
    linking.make_inner(function, _nrt=False, forceinline=False)
    return function


def inline[F: Callable[..., Any]](function: F) -> F:
    """Decorate a function as `hot` does, and inline it in its callers, so that a constant argument unrolls loops."""
    linking.make_inner(function, _nrt=False, forceinline=True)
    return function
