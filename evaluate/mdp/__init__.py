"""Exploration in finite Markov decision processes."""
