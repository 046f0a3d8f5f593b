"""Bayesian optimisation on a grid: where should a Gaussian process be sampled next?"""

import math

import numpy as np

POINTS, SAMPLES, LENGTH_SCALE, NOISE = 60, 12, 0.06, 1e-3

GRID = np.linspace(0, 1, POINTS)
KERNEL = np.exp(-0.5 * ((GRID[:, None] - GRID) / LENGTH_SCALE) ** 2)
ROOT = np.linalg.cholesky(KERNEL + 1e-9 * np.eye(POINTS))

variables = {
    "gain": "The posterior mean at the point, less the best value so far.",
    "sd": "The posterior standard deviation there.",
    "cdf": "The normal distribution function at gain/sd.",
    "pdf": "The normal density there.",
    "left": "The samples that remain.",
}
minimise = "simple regret"
baselines = {"EI": "gain*cdf + sd*pdf", "PI": "(gain - x)/sd", "UCB": "gain + c*sd"}


def episode(formula, rng):
    truth = ROOT @ rng.normal(0, 1, POINTS)
    point = rng.integers(0, POINTS)

    mean, covariance, best = np.zeros(POINTS), KERNEL.copy(), truth[point]
    for left in range(SAMPLES - 1, 0, -1):
        weights = covariance[point] / (covariance[point, point] + NOISE**2)
        mean += weights * (truth[point] - mean[point])
        covariance -= np.outer(weights, covariance[point])

        gain, sd = mean - best, np.sqrt(np.maximum(np.diag(covariance), 1e-12))
        cdf = np.array([0.5 * math.erfc(-z / math.sqrt(2)) for z in gain / sd])
        pdf = np.exp(-0.5 * (gain / sd) ** 2) / math.sqrt(2 * math.pi)
        point = formula.best(gain, sd, cdf, pdf, left)
        best = max(best, truth[point])
    return truth.max() - best
