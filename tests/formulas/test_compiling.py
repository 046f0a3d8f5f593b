import json
import os
import platform
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import llvmlite.binding
import pytest
from helpers import STORED_RUNS

import formulasmith

SMALLER = "import formulasmith as f; print(f.parse('min(n, 2)').lambdify()(5))"
posix_only = pytest.mark.skipif(os.name != "posix", reason="It needs signals and resource limits.")


def start(*arguments, **environment):
    env, pipe = os.environ | {name: str(value) for name, value in environment.items()}, subprocess.PIPE
    return subprocess.Popen([sys.executable, *arguments], env=env, stdout=pipe, stderr=pipe, text=True)


def entries(cache):
    return sorted(path for path in Path(cache).glob("*/*") if path.suffix != ".lock")


def test_a_cache_is_shared_repaired_and_never_stale(tmp_path):
    package = tmp_path / "copy" / "formulasmith"
    shutil.copytree(
        Path(formulasmith.__file__).parent,
        package,
        ignore=shutil.ignore_patterns("formulas", "grammar", "evaluate", "search"),
    )
    shutil.copytree(Path(sys.modules[formulasmith.parse.__module__].__file__).parent, package / "formulas")
    for folder in ("grammar", "evaluate"):
        (package / folder).mkdir()
    (package / "evaluate" / "registry.py").write_text("KINDS = []")

    def smaller():
        return start("-c", SMALLER, PYTHONPATH=package.parent, FORMULASMITH_CACHE="cache")

    assert [process.communicate()[0] for process in [smaller(), smaller()]] == ["2.0\n"] * 2
    assert smaller().communicate() == ("2.0\n", "")

    empty, cut, garbled = entries("cache")
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:1000])
    garbled.write_bytes(garbled.read_bytes()[:2000] + bytes(500) + garbled.read_bytes()[2500:])
    printed, notice = smaller().communicate()
    assert printed == "2.0\n" and "Compiling" in notice
    assert smaller().communicate() == ("2.0\n", "")

    helper = package / "formulas" / "vector_math.py"
    helper.write_text(helper.read_text().replace("(b < a) |", "(b > a) |"))
    assert smaller().communicate()[0] == "5.0\n"
    assert not list(package.rglob("*.nb[ic]"))


@posix_only
def test_kernels_run_on_a_full_disk_and_without_a_cache():
    Path("file").touch()
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); "
    for process in (
        start("-B", "-c", full + SMALLER, FORMULASMITH_CACHE="cache"),
        start("-c", SMALLER, FORMULASMITH_CACHE="file/cache"),
    ):
        printed, notice = process.communicate()
        assert printed == "2.0\n" and "Cannot keep compiled kernels" in notice and "Traceback" not in notice
    assert not entries("cache")


@posix_only
@pytest.mark.parametrize("command", [("score", "bernoulli", "ucb1"), ("discover", "bernoulli")])
def test_ctrl_c_during_a_compile_ends_quietly(command):
    process = start("-m", "formulasmith", *command, FORMULASMITH_CACHE="cache")
    assert "Compiling" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1] and process.returncode == 130


def test_commands_without_kernels_work_with_the_jit_off():
    run = str(STORED_RUNS / "format-1-bandit")
    shown, exported, scored = (
        start("-m", "formulasmith", *words, NUMBA_DISABLE_JIT=1)
        for words in (("show", run), ("export", run), ("score", "bernoulli", "ucb1"))
    )
    assert "Rank 1" in shown.communicate()[0] and "class Policy" in exported.communicate()[0]
    assert scored.communicate()[1].startswith("Error: This needs compiled kernels")


ASSEMBLY = """
import collections, gc, json, re, formulasmith, numba
from formulasmith.evaluate.own_simulator.deciding import decide
for precision in ("single", "double"):
    for settings in ({}, {"arms": 5}, {"arms": 50}, {"periods": 3}):
        formulasmith.score("bernoulli", "thompson", "2", episodes=16, precision=precision, **settings)
formulasmith.score("bernoulli", "mean", exact=True)
for name in ("double-integrator", "function-search", "chain"):
    formulasmith.score(name, "0", episodes=2)
decide()
found = collections.defaultdict(collections.Counter)
for kernel in gc.get_objects():
    if type(kernel) is numba.core.registry.CPUDispatcher and kernel.__module__.startswith("formulasmith"):
        for compiled in kernel.overloads.values():
            module = compiled.library._get_module_for_linking().clone()
            text = compiled.codegen._tm.emit_assembly(module)
            found[f"{kernel.__module__}.{kernel.__name__}"].update(re.findall(r"^\\t(v\\w+)\\t%", text, re.M))
            found[f"{kernel.__module__}.{kernel.__name__}"].update(re.findall(r"^\\t(vp?gather\\w+)", text, re.M))
print(json.dumps(found))
"""


def test_code_for_zen_3_has_no_masked_stores_or_gathers():
    features = llvmlite.binding.get_host_cpu_features() if platform.machine() in ("x86_64", "AMD64") else {}
    if not features.get("avx2"):
        pytest.skip("Some kernels are compiled only when they run, which needs AVX2.")
    features.update({name: False for name in features if name.startswith(("avx512", "avx10", "amx", "evex"))})
    printed, errors = start(
        "-c", ASSEMBLY, NUMBA_CPU_NAME="znver3", NUMBA_CPU_FEATURES=features.flatten()
    ).communicate()
    assert printed, errors
    kernels = json.loads(printed)
    assert len(kernels) > 12 and kernels["formulasmith.evaluate.bandit.simulator._play"]["vblendvps"]
    # These patterns are of instructions whose first operand is a register, which for a masked move is a store.
    slow = {
        (kernel, name)
        for kernel, used in kernels.items()
        for name in used
        if "maskmov" in name or "gather" in name or "scatter" in name
    }
    assert not slow
