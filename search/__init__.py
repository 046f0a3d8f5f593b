"""Finding good formulas: evolution, racing, constants and the run record."""
