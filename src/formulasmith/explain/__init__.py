"""Understanding a formula: what its parts do, how it behaves, pictures, and the report."""
