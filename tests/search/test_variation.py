"""Each move that makes a new formula from an old one."""

import random

import numpy as np
import pytest

import formulasmith
from formulasmith import parse
from formulasmith.formulas.program import evaluate
from formulasmith.search import variation
from formulasmith.search.breeding import Breeder
from formulasmith.search.screening import Screen
from formulasmith.search.settings import Settings
from formulasmith.search.variation import Variation, identities_of

TASK = formulasmith.problem("bernoulli")
PARENT, MATE = parse("mean + 0.5/sqrt(n)"), parse("total*log(left)")


def children(monkeypatch, move, parent=PARENT, seed=0, **settings):
    monkeypatch.setattr(variation, "MOVES", {move: 1})
    grammar, states = Settings(**settings).grammar(TASK), TASK.probes(48, 0).states
    maker = Variation(grammar, states, random.Random(seed), identities=identities_of(TASK.variables))
    return [child[0] for _ in range(200) if (child := maker.child(parent, lambda: MATE))]


@pytest.mark.parametrize("move", [*variation.MOVES, *variation.MOVES_ON_RECORDED_STATES])
def test_a_move_repeats_with_its_seed_gives_variety_and_keeps_the_template(monkeypatch, move):
    parent, frame = parse("std + 3*(mean + 0.5/sqrt(n))"), {"template": "std + 3*?"}
    found = children(monkeypatch, move, parent, **frame)
    assert (
        found
        == children(monkeypatch, move, parent, **frame)
        != children(monkeypatch, move, parent, 1, **frame)
    )
    assert len(set(found)) >= 4
    assert all(child.nodes[:4] == parent.nodes[:4] and parse(str(child)).size for child in found)


def test_crossover_takes_a_subtree_of_the_mate(monkeypatch):
    possible = {
        PARENT.with_subtree(i, MATE.subtree(j)) for i in range(1, PARENT.size) for j in range(1, MATE.size)
    }
    assert set(children(monkeypatch, "crossover")) == possible


def test_sizes_and_shapes(monkeypatch):
    assert {child.shape for child in children(monkeypatch, "constants")} == {PARENT.shape}
    assert {child.size for child in children(monkeypatch, "node")} == {PARENT.size}
    assert all(child.size > PARENT.size for child in children(monkeypatch, "insert"))
    assert set(map(str, children(monkeypatch, "delete"))) == {
        "mean",
        "0.5/sqrt(n)",
        "mean + 0.5",
        "mean + sqrt(n)",
        "mean + 0.5/n",
    }


def test_a_graft_changes_values_far_less_than_a_blind_insertion(monkeypatch):
    states = TASK.probes(48, 1).states

    def change(move):
        with np.errstate(all="ignore"):
            gaps = [
                np.median(abs(evaluate(c, states) - evaluate(PARENT, states)))
                for c in children(monkeypatch, move)
            ]
        return np.nanmedian(gaps)

    assert change("graft") < change("insert") / 3


def test_unfolding_writes_a_mean_as_a_shifted_quotient(monkeypatch):
    shapes = ("(total + 1)/(n + 1)", "(total + 1)/n", "total/(n + 1)", "total/n")
    assert {child.shape for child in children(monkeypatch, "unfold", parse("mean"))} == {
        parse(s).shape for s in shapes
    }


def test_only_new_behaviour_or_a_shorter_form_is_raced():
    breeder = Breeder(Settings().grammar(TASK), Screen(TASK, ["mean"]), 0, {})

    def novel(texts, seen):
        kept, added = breeder.novel(dict.fromkeys(map(parse, texts), ("random", ())), seen)
        return list(map(str, kept)), seen | added

    first, seen = novel(["exp(mean + 1/n)", "3*exp(mean + 1/n)", "log(mean)", "n - mean"], {})
    assert first == ["exp(mean + 1/n)"]
    assert novel(["sqrt(mean + 1/n)", "mean + 1/n", "mean + 2/n"], seen)[0] == ["mean + 1/n", "mean + 2/n"]
