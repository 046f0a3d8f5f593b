"""How good a formula is: tasks, simulators, baselines and statistics."""
