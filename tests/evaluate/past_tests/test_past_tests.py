import numpy as np
import pytest
from helpers import CLEAN, HEADER, agrees, read
from hypothesis import given
from hypothesis import strategies as st

import formulasmith
from formulasmith import FormulasmithError, problem, score
from formulasmith.evaluate.bandit.layout import FIELD_MEAN


def test_observed_rates_by_hand():
    task = read(CLEAN, shrink=False, horizon=100)
    assert agrees(score(task, "even-split")[0], 50 * ((1300 / 12000 - 90 / 11500) + 0.01) / 2)


def test_listing_the_winner_first_gives_nothing_away(tests_csv):
    first_arm = formulasmith.curves(tests_csv, "mean", horizon=1, episodes=6000, shrink=False).best_arm[0, 0]
    assert first_arm == pytest.approx(np.mean(1 / problem(tests_csv).arm_counts), abs=0.04)


def test_the_three_sets_use_different_experiments(tests_csv):
    task = problem(tests_csv, shrink=False)

    def experiments(split):
        drawn = task.draw(np.random.default_rng(0), split, np.arange(200))
        return {tuple(sorted(means)) for group in drawn for means in group.arms[FIELD_MEAN].T}

    sets = [experiments(split) for split in ("train", "validation", "test")]
    assert [len(found) for found in sets] == [30, 15, 15]
    assert set.union(*sets) == experiments("all") and len(experiments("all")) == 60


def test_replaying_an_experiment_does_not_shrink_the_error(tests_csv):
    few, many = (
        score(tests_csv, "even-split", episodes=count, horizon=100, shrink=False)[0] for count in (60, 6000)
    )
    assert many.stderr == pytest.approx(few.stderr, rel=0.05)


def test_shrinking_recovers_the_true_gaps():
    rng = np.random.default_rng(0)
    rates = 0.02 * rng.lognormal(0, 0.15, (1500, 4))
    rows = [
        f"{e},{k},2000,{rng.binomial(2000, rate)}"
        for e, test in enumerate(rates)
        for k, rate in enumerate(test)
    ]
    true = 400 * (rates.max(1) - rates.mean(1)).mean()
    task = read(HEADER + "\n".join(rows), horizon=400)
    assert score(task, "even-split")[0].value == pytest.approx(true, rel=0.08)
    assert score(task, "even-split", shrink=False)[0].value > 1.3 * true


def generated(effect, visitors=lambda rng: 5000, rate=0.05, count=400, refunds=None):
    """A log of three variants an experiment, and what the even split truly loses for each visitor."""
    rng, rows, losses = np.random.default_rng(0), [], []
    for test in range(count):
        n = visitors(rng)
        means = np.minimum(rate * rng.lognormal(0, 0.3) * rng.lognormal(0, effect(rng, n), 3), 0.9)
        for arm, sales in enumerate(rng.binomial(n, means)):
            if refunds is None:
                rows.append(f"{test},{arm},{n},{sales}")
            else:
                amounts = rng.exponential(20, sales) * rng.choice([-1, 1], sales, p=[refunds, 1 - refunds])
                rows.append(f"{test},{arm},{n},{amounts.sum()},{(amounts**2).sum()}")
        losses.append((means.max() - means.mean()) * (1 if refunds is None else 20 * (1 - 2 * refunds)))
    header = HEADER if refunds is None else "test,arm,users,revenue,squares\n"
    return read(header + "\n".join(rows), horizon=300), np.mean(losses)


@pytest.mark.parametrize(
    "log",
    [
        {"effect": lambda rng, n: 0.15, "visitors": lambda rng: int(10 ** rng.uniform(2.5, 6))},
        {"effect": lambda rng, n: 0.3 * (n < 1e6), "visitors": lambda rng: rng.choice([1000] * 47 + [10**7])},
        {"effect": lambda rng, n: 0.12 * (n < 1e6), "visitors": lambda rng: rng.choice([2000, 10**7])},
        {"effect": lambda rng, n: 0.5 * (rng.random() < 0.1)},
        {"effect": lambda rng, n: 0.5, "rate": 0.0005, "count": 1500},
        {"effect": lambda rng, n: 0.25, "refunds": 0.1},
    ],
    ids=["mixed sizes", "a few giants", "half giants", "mostly null", "rare clicks", "refunds"],
)
def test_the_model_recovers_the_even_splits_regret(log):
    task, loss = generated(**log)
    assert score(task, "even-split")[0].value == pytest.approx(300 * loss, rel=0.1)
    assert not task.why_no_winner


@pytest.mark.parametrize("rate", [0.05, 0])
def test_a_log_without_differences_has_no_winner(rate):
    run = formulasmith.discover(
        generated(lambda rng, n: 0, rate=rate, count=45)[0], generations=1, progress=False
    )
    assert (
        "no differences between variants" in str(run)
        and "beats" not in str(run)
        and "export" not in run.advice
    )


@pytest.mark.parametrize("kind", ["revenue", "gaussian"])
def test_real_valued_rewards_play_like_the_log(kind):
    rng = np.random.default_rng(0)
    draws = (
        rng.lognormal(2, 0.5, (2, 20_000)) * (rng.random((2, 20_000)) < 0.2)
        if kind == "revenue"
        else rng.normal(5, 3, (2, 20_000))
    )
    draws[1] *= 1.25
    rows = [f"x;{arm};{value:.2f}".replace(".", ",") for arm in (0, 1) for value in draws[arm]]
    task = read("test;arm;revenue\n" + "\n".join(rows), horizon=40, shrink=False)
    assert task.reward_family == kind
    # Replay the log itself: after ten pulls each, the arm with the higher mean takes the last twenty.
    tens = draws.reshape(2, -1, 10).mean(axis=2)
    expected = np.diff(draws.mean(axis=1))[0] * (10 + 20 * (tens[0][:, None] > tens[1]).mean())
    assert score(task, "mean", batch=20)[0].value == pytest.approx(expected, rel=0.04)


def test_few_experiments_are_replaced_by_a_prior_and_it_is_said():
    run = formulasmith.discover(read(CLEAN, horizon=200), generations=2, progress=False)
    assert "prior fitted to them" in str(run)


def test_problem_files(tests_csv):
    assert (
        read('Arms = 3\nhorizon = "10-20"\nprior = "Beta(2, 5)"', "p.toml").describe()
        == "3 Bernoulli arms, means beta(2, 5), horizon 10 to 20"
    )
    assert (
        read('data = "tests.csv"\nbatch = 7', "p.toml", horizon=50).experiments
        == problem(tests_csv).experiments
    )
    for text, cause in (
        ("horizn = 5", "Did you mean 'horizon'"),
        ("arms = ", "not valid TOML"),
        ("", "no settings"),
        ('data = "no.csv"', "no file"),
    ):
        with pytest.raises(FormulasmithError, match=cause):
            read(text, "p.toml")


@given(
    st.dictionaries(
        st.sampled_from(
            [
                "problem",
                "data",
                "arms",
                "horizon",
                "horizons",
                "prior",
                "noise",
                "batch",
                "rewards",
                "columns",
                "name",
            ]
        ),
        st.sampled_from(
            [
                "0",
                "3",
                "-1",
                "2.5",
                "nan",
                "true",
                '""',
                '"x"',
                '"gaussian"',
                "[]",
                "[2, 3]",
                '["a"]',
                "{a = 1}",
                "1979-05-27",
            ]
        ),
        max_size=3,
    )
)
def test_problem_files_raise_only_our_error(fields):
    try:
        task = read("\n".join(f"{key} = {value}" for key, value in fields.items()), "p.toml")
    except FormulasmithError:
        return
    assert task.describe()
