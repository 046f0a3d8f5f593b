"""What all kinds of problem share: the protocol, episodes, statistics, workers and random numbers."""
