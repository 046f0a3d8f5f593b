"""Past A/B tests: reading their table, and replaying them as a bandit problem."""
