"""Time every feature, and print Markdown tables.

python benchmarks/speed.py [SECTION ...]
"""

import sys

import common  # noqa: F401, this import sets up the environment before NumPy loads.
import features
import kernels
import searches
import simulators
import traffic
from numba.core.registry import cpu_target

VECTORS = {"avx512f": "AVX-512", "avx2": "AVX2", "neon": "NEON"}
SECTIONS = {
    function.__name__: function
    for function in (
        kernels.against_jax,
        kernels.overhead,
        kernels.against_smpybandits,
        kernels.threads,
        kernels.operators,
        kernels.bandits,
        kernels.planners,
        kernels.mdps,
        traffic.traffic_against_jax,
        traffic.traffic_cases,
        simulators.compiled_simulators,
        simulators.example_simulators,
        simulators.simulators_against_deap,
        features.first_runs,
        features.commands,
        features.scaling,
        features.deployment,
        features.enumeration,
        searches.searches,
        searches.time_limits,
        features.memory,
    )
}


def processor():
    _, name, features = cpu_target.target_context.codegen().magic_tuple()
    widest = next(
        (shown for flag, shown in VECTORS.items() if f"+{flag}," in f"{features},"), "no wide vectors"
    )
    return f"Compiled for {name}, with {widest}."


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"Unknown: {', '.join(unknown)}. The sections are {', '.join(SECTIONS)}.")
    print(processor())
    for name in sys.argv[1:] or SECTIONS:
        print(f"\n## {name}\n", flush=True)
        SECTIONS[name]()
