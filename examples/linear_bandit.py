"""A Bayesian linear bandit: 30 actions, whose expected rewards are linear in 5 features."""

import numpy as np

ACTIONS, FEATURES, HORIZON, PRIOR_VARIANCE = 30, 5, 250, 10.0

variables = {
    "mean": "The posterior mean of the action's expected reward.",
    "sd": "Its posterior standard deviation.",
    "gap": "How far its mean is below the highest.",
    "left": "The rounds that remain.",
}
minimise = "regret"
baselines = {"greedy": "mean", "LinUCB": "mean + c*sd", "GP-UCB": "mean + c*sd*sqrt(log(252 - left))"}


def episode(formula, rng):
    features = rng.uniform(-1, 1, (ACTIONS, FEATURES)) / np.sqrt(FEATURES)
    truth = (features * rng.normal(0, np.sqrt(PRIOR_VARIANCE), FEATURES)).sum(axis=1)
    noise = rng.normal(0, 1, HORIZON)

    # The posterior of the weights is kept as each action's covariance with each weight.
    mean, variance = np.zeros(ACTIONS), PRIOR_VARIANCE * (features**2).sum(axis=1)
    covariance = PRIOR_VARIANCE * features.T.copy()
    regret, best = 0.0, truth.max()
    for t in range(HORIZON):
        action = formula.best(mean, np.sqrt(variance), mean.max() - mean, HORIZON - t)
        regret += best - truth[action]

        shared = features[action] @ covariance
        gain = shared / (variance[action] + 1)
        mean += gain * (truth[action] + noise[t] - mean[action])
        variance -= gain * shared
        covariance -= np.outer(covariance[:, action], gain)
    return regret
