"""Which formulas exist: sampling, enumeration, constraints and equivalence."""
