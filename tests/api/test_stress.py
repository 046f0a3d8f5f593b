import pytest
from helpers import agrees

import formulasmith


def test_stress_finds_where_a_formula_loses():
    found = formulasmith.stress("bernoulli", "mean + 0.3/n")
    ours = {outcome.scenario: outcome for outcome in found.outcomes if outcome.policy == "mean + 0.3/n"}
    assert len(ours) == 9
    assert agrees(
        ours["a horizon of 10"].score,
        formulasmith.score("bernoulli", "mean + 0.3/n", horizon=10, exact=True)[0].value,
    )
    assert any(line.startswith("With a horizon of 1,000, it loses") for line in found.verdicts)
    even = formulasmith.stress("bernoulli", "-n", episodes=4000).outcomes[0]
    assert (even.wrong_arm, even.worst_5_percent) == pytest.approx((0.5, 50 * (1 - 0.05**0.5)), rel=0.05)


def test_a_planner_is_played_at_other_budgets():
    found = formulasmith.stress("double-integrator", "-depth", budget=10)
    ours = {outcome.scenario: outcome.score for outcome in found.outcomes if outcome.policy == "-depth"}
    # These are the reference values for breadth-first search, on the whole grid of starts.
    for scenario, value in {
        "the problem as given": 3.9832,
        "a budget of 5": 3.8976,
        "a budget of 50": 4.3241,
    }.items():
        assert (ours[scenario].value, ours[scenario].stderr) == (pytest.approx(value, abs=6e-5), 0)
    assert all(lead.share < 0 for lead in found.leads) and "it loses to" in found.verdicts[0]
    assert found.as_json()[0]["return"]["value"] == ours["the problem as given"].value


def test_a_lead_is_a_share_of_the_strongest_baselines_score():
    found = formulasmith.stress("bernoulli", "mean + 3/n", horizon=20, episodes=2000)
    ours, *baselines = (outcome.score.value for outcome in found.outcomes[:4])
    assert found.leads[0].share == pytest.approx(1 - ours / min(baselines))
    assert [bar.get_width() for bar in found.figure().axes[0].patches] == pytest.approx(
        [lead.share for lead in found.leads]
    )
