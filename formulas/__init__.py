"""What a formula is: operators, parsing, printing, sympy, simplifying, compiling and exporting."""
