"""Finding good formulas: evolution, racing, constants and the run record.

Budgets are in *work*: seconds of computation as the task's cost model predicts them, never as a clock measures
them. A *loss* is a score with the sign that makes lower better.
"""
