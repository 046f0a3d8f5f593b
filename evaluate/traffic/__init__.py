"""Traffic weights: shares that a job sets once a period, from a table of counts."""
