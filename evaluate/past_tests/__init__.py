"""Past A/B tests: reading their CSV file, and replaying them as a bandit problem."""
