"""Time every feature, and print Markdown tables.

python benchmarks/speed.py [SECTION ...]
"""

import sys

import common  # noqa: F401, it must set up the environment before NumPy loads
import features
import kernels
import simulators
import traffic

SECTIONS = {
    function.__name__: function
    for function in (
        kernels.against_jax,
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
        features.commands,
        features.scaling,
        features.deployment,
        features.enumeration,
        features.searches,
        features.dask,
        features.memory,
    )
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"Unknown: {', '.join(unknown)}. The sections are {', '.join(SECTIONS)}.")
    for name in sys.argv[1:] or SECTIONS:
        print(f"\n## {name}\n", flush=True)
        SECTIONS[name]()
