"""Users' simulators: both speeds give what plain Python gives, and every mistake names its cause."""

import math
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import EXAMPLES, agrees, imported
from scipy import stats

import formulasmith
from formulasmith import FormulasmithError, Simulator, problem, score
from formulasmith.evaluate.core.model import first_change

HEAD = 'import random\nimport numpy as np\nvariables = ["x", "y"]\nminimise = "cost"\nclass Plain: pass\n'
PICK = "x, y = rng.random(3), rng.random(3)\nk = formula.best(x, y)\n"


def written(body, head=HEAD, arguments="formula, rng", compiles=False):
    """The episode's body begins on line 8 if `head` is HEAD."""
    lines = ["pass" if compiles else "Plain()", *body.splitlines()]
    Path("sim.py").write_text(
        f"{head}def episode({arguments}):\n" + "".join(f"    {line}\n" for line in lines)
    )
    return "sim.py"


MIXED_CALLS = """\
total, weights = 0.0, np.array([0.2, 0.5, 0.3])
for size in (1, 5, 16, 17, 40):
    x = rng.integers(-3, 4, size)
    total += x[formula.best(x, 2.5)] + size*formula.best(x[::-1], np.arange(size)*0.5)
    total += formula.best(1, list(x*1.0)) + formula.best((1, 2.5, -1), rng.random())
    total += np.minimum(np.abs(formula.values(x, size)), 9.0).sum() if size == 5 else rng.choice(3, p=weights)
if rng.random() < 0.02:
    total += formula.best(np.arange(3000.0), rng.random(3000))
return total
"""


class Plain:
    """The contract, one option at a time."""

    def __init__(self, function):
        self.function = function

    def values(self, *arguments):
        return np.array([self.function(*map(float, option)) for option in np.broadcast(*arguments)])

    def best(self, *arguments):
        values = [-math.inf if math.isnan(value) else value for value in self.values(*arguments)]
        return values.index(max(values))


def test_both_speeds_give_the_same_scores_as_plain_python():
    functions = {"x*x - y/(1 + abs(x))": lambda x, y: x * x - y / (1 + abs(x)), "0": lambda x, y: 0.0}
    slow = score(written(MIXED_CALLS), *functions, episodes=400)
    fast = score(written(MIXED_CALLS, compiles=True), *functions, episodes=400)
    assert "It is compiled with numba." in str(fast) and "Plain is a Python class, on line 7" in str(slow)
    episode, rng = runpy.run_path("sim.py")["episode"], np.random.default_rng(0)
    for (text, function), compiled, python in zip(functions.items(), fast, slow, strict=True):
        assert compiled.value == pytest.approx(python.value, rel=1e-12)
        plain = [episode(Plain(function), rng) for _ in range(400)]
        assert agrees(compiled, np.mean(plain), stats.sem(plain))
        policy = imported(formulasmith.export(fast.problem, text)).Policy()
        for seed in range(20):
            assert episode(policy, np.random.default_rng(seed)) == episode(
                Plain(function), np.random.default_rng(seed)
            )


@pytest.mark.parametrize("count", [3, 16, 37])
def test_the_first_of_equals_wins_and_nan_never_does(count):
    x = [-1.0] * count
    x[count // 2] = x[-1] = 4.0
    board = score(written(f"return formula.best({x}, 0)"), "x", "sqrt(x)", "sqrt(-9 - x)", "-x", "1/(x - 4)")
    assert [found.value for found in board] == [count // 2, count // 2, 0, 0, count // 2]
    assert board[1].nan_share == pytest.approx(1 - 2 / count) and "no chance" in str(board)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (PICK + "return [1, 2][k]", r"IndexError on line 10 of sim.py \(in episode\)"),
        (PICK + "return x[k] if k < 2 else np.nan", "returned NaN on line 10"),
        (PICK + "total = x[k]", "returned None on line 10"),
        (PICK + "return x[k], y[k]", "returned a tuple"),
        ("return formula.best([1, 2], [1, 2, 3])", "line 8.*different lengths: x has 2, y has 3"),
        ("try:\n    return formula.best([], [])\nexcept Exception:\n    return 0", "line 9.*no options"),
        ("return formula.best([1, 2])", r"line 8.*takes 2 arguments \(x, y\), not 1"),
        ("return formula.best(x=[1, 2], y=1)", "without names"),
        ("return formula.best(np.ones((2, 2)), 1)", r"x must be a number.*shape \(2, 2\)"),
        ("return formula.best(['1', '2'], 1)", "x must be a number"),
        ("return formula.best([1, np.inf], 1)", "line 8.*given inf for x"),
        ("return rng.random()", "on line 6.*never called the formula"),
        (PICK + "return x[k] + np.random.rand()", "global generator on line 10"),
        (PICK + "z = random.random()\nreturn x[k]", "global generator on line 10"),
        ("np.random.seed(0)\nreturn formula.best(np.random.rand(3), 1)", "global generator on line 8"),
        (PICK + "z = np.random.default_rng().random()\nreturn z + k", "run twice.*first on line 10"),
        (
            PICK + "Plain.seen = z = getattr(Plain, 'seen', 0) + 1\nreturn z + k",
            "run twice.*first on line 10",
        ),
        ("return formula.best(rng.random(), 1)", "never had more than one option"),
        ("return formula(rng.random(2), 1)", r"line 8.*Write formula.best"),
        (PICK + "import os\nos._exit(3)", "crashed"),
    ],
)
def test_a_mistake_is_named_with_its_line(body, cause):
    with pytest.raises(FormulasmithError, match=cause):
        problem(written(body))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('minimise = "cost"', "", "either `minimise` or `maximise`"),
        ("import random", 'maximise = "gain"', "either `minimise` or `maximise`"),
        ('["x", "y"]', '"xy"', "`variables` must list"),
        ('["x", "y"]', '["x", "x"]', "already taken"),
        ('["x", "y"]', '["x", "log"]', "cannot name a variable"),
        ("import random", 'baselines = {"a": "x + yy"}', "baseline 'a'.*Did you mean 'y'"),
        ("import random", 'baselines = {"a": max}', "A formula is text"),
        ("import random", "instances = [1, 2]", r"episode\(formula, rng, instance\)"),
        ("import random", 'baseline = {"a": "x"}', "Name it `baselines`"),
        ("import random", "instances = []", "is empty"),
    ],
)
def test_a_wrong_declaration_is_named(old, new, cause):
    with pytest.raises(FormulasmithError, match=cause):
        problem(written(PICK + "return x[k]", HEAD.replace(old, new)))


def test_a_global_generator_may_be_seeded_from_rng():
    body = "random.seed(int(rng.integers(2**32)))\nx = [random.random(), random.random()]\nreturn x[formula.best(x, 0)]"
    assert agrees(score(written(body), "-x", episodes=2000)[0], 1 / 3)


def test_a_rare_fault_in_compiled_code_is_reported_by_python():
    task = problem(written(PICK + "return x[k + (rng.random() < 0.0005)*5]", compiles=True))
    assert task.notes == ["It is compiled with numba."]
    with pytest.raises(FormulasmithError, match="Under x, the simulator failed with IndexError on line 10"):
        score(task, "x", episodes=100_000)


IDIOMS = """\
free, counts = np.ones(4, dtype=bool), np.zeros(4, int)
table = rng.normal(np.arange(4.0), 1).reshape(2, 2) + rng.poisson(np.array([1.0, 2.0])) + rng.normal(0, 1)
k = formula.best(table.mean(axis=1) + np.max(table, axis=0), np.linalg.norm(table, axis=1))
counts[k] += (table[0] > 1).astype(int)[k] + rng.binomial(3, np.array([0.2, 0.7]))[k]
order = formula.values(table[0, 0], 1)[0]
return float(free[k]) + counts.sum() + np.clip(table[k, 1], 0, 2) + min(int(order), 5) + min(math.exp(order), 5)
"""


def test_everyday_numpy_compiles_and_fails_where_python_does():
    slow = score(written(IDIOMS, "import math\n" + HEAD), "x", episodes=300)
    task = problem(written(IDIOMS, "import math\n" + HEAD, compiles=True))
    assert task.notes == ["It is compiled with numba."]
    assert score(task, "x", episodes=300)[0].value == pytest.approx(slow[0].value, rel=1e-12)
    for formula, error in (("sqrt(x)", "ValueError"), ("1000*x", "OverflowError")):
        with pytest.raises(FormulasmithError, match=f"{error} on line 14"):
            score(task, formula)
    assert score(task, "-1e30*abs(x)", episodes=50)[0].value < -1e29


def test_a_baseline_is_tuned_to_its_optimum_far_from_its_start():
    head = HEAD + 'baselines = {"line": "a*x + sqrt(b - 0.5)"}\n'
    body = "x = rng.normal(size=8)\nreturn 1 + np.mean((formula.values(x, 0) - 7*x - 3)**2)"
    run = formulasmith.discover(
        written(body, head, compiles=True), generations=1, max_size=1, out="run", progress=False
    )
    assert run.baselines[0].formula.startswith("line") and run.baselines[0].value < 1.02
    assert "def formula(x)" in formulasmith.export("run", run.baselines[0].formula)


ENDLESS = """\
position, steps = rng.random(), 0
while position < 3:
    move = formula.best((-1.0, 0.0, 1.0), position) - 1
    position, steps = position + move, steps + 1
    while move == 0 and position < 9:
        steps += 1
return steps
"""


@pytest.mark.parametrize("compiles", [False, True])
def test_an_episode_that_never_ends_costs_only_its_candidate(compiles):
    task = problem(written(ENDLESS, compiles=compiles))
    run = formulasmith.discover(task, generations=2, max_size=4, progress=False)
    assert ("compiled with" in str(run)) == compiles and "dropped for not finishing" in str(run)
    assert run.formulas[0].value == 3 and "no discovery" in str(run)
    with pytest.raises(FormulasmithError, match="Under -x, an episode did not end"):
        score(task, "-x", episodes=2)


@pytest.mark.full_budgets
def test_values_are_not_merged_by_their_order_and_may_break_an_episode():
    body = "x = rng.normal(size=3)\ngap = formula.values(x, 1) - 3*x\nreturn math.exp(gap[0]**2/9) + (gap**2).sum()"
    run = formulasmith.discover(
        written(body, "import math\n" + HEAD), generations=2, max_size=3, progress=False
    )
    assert (run.best(x=2), run.formulas[0].value) == (6, 1) and "OverflowError on line 11" in str(run)


def test_instances_are_split_and_copied():
    head = HEAD + "instances = [[float(2**number), 0.0] for number in range(12)]\n"
    body = "instance[1] += 1\nreturn instance[0]*instance[1] + formula.best(instance, 0)"
    for compiles in (False, True):
        task = problem(written(body, head, "formula, rng, instance", compiles))
        found = [score(task, "x", "x", split=split)[1] for split in ("train", "validation", "test", "all")]
        sums = [round(each.value * each.episodes) for each in found]
        assert [each.episodes for each in found] == [6, 3, 3, 12] == [total.bit_count() for total in sums]
        assert sums[0] | sums[1] | sums[2] == sums[3] and found[2].stderr > 0


def closure(weight):
    class Job:
        def __init__(self, rng):
            self.length, self.weight = rng.uniform(1, 2), rng.uniform(1, weight)

    def episode(formula, rng):
        jobs, time, cost = [Job(rng) for _ in range(4)], 0, 0
        while jobs:
            job = jobs.pop(formula.best([job.length for job in jobs], [job.weight for job in jobs]))
            time += job.length
            cost += time * job.weight
        return cost

    return Simulator(
        episode, variables=["n", "mean"], minimise="cost", baselines={"Smith's rule": "mean/n", "n": "n"}
    )


def test_functions_without_a_file_are_stored_resumed_and_need_trust():
    search = {"max_size": 3, "progress": False}
    whole = formulasmith.discover(closure(3), generations=3, workers=1, **search)
    formulasmith.discover(closure(3), generations=1, out="run", **search)
    with pytest.raises(FormulasmithError, match="behaves differently"):
        formulasmith.discover(closure(4), generations=3, out="run", resume=True, progress=False)
    resumed = formulasmith.discover(closure(3), generations=3, out="run", resume=True, progress=False)
    assert resumed.report == whole.report
    assert problem(vars(closure(3))).fingerprint == whole.problem.fingerprint
    # Smith's rule is optimal, and these variables are not a bandit's.
    assert "exactly as the baseline Smith's rule" in str(whole) and "T_k" not in whole.best.pretty
    assert "n rule" in str(formulasmith.show("run")) and "class Policy" in formulasmith.export("run")
    with pytest.raises(FormulasmithError, match="--trust-code"):
        score("run", "n")
    assert score("run", "Smith's rule", "mean/n", trust_code=True)[1].difference.value == 0


def test_stored_code_is_not_run_without_trust_and_changed_data_is_noticed():
    Path("data.txt").write_text("1")
    head = HEAD + "open('ran', 'w').close()\nSCALE = float(open('data.txt').read())\n"
    formulasmith.discover(
        written(PICK + "return SCALE*x[k]", head), generations=1, max_size=2, out="run", progress=False
    )
    Path("ran").unlink()
    formulasmith.export(formulasmith.show("run"))
    with pytest.raises(FormulasmithError, match="--trust-code"):
        formulasmith.inspect("run")
    assert not Path("ran").exists()
    Path("data.txt").write_text("2")
    assert agrees(score("sim.py", "-x")[0], 2 / 4)
    with pytest.raises(FormulasmithError, match="behaves differently"):
        formulasmith.discover("sim.py", out="run", resume=True)


def test_a_scores_name_stays_text():
    for name in ("size", r"$\\x$ <b>"):
        task = problem(written(PICK + "return x[k]", HEAD.replace("cost", name)))
        assert name.replace("\\\\", "\\") in str(score(task, "x", "y", episodes=10))
    run = formulasmith.discover(task, method="exhaustive", max_size=2, generations=2, progress=False)
    assert "Complete up to size 2" in str(run) and "<b>" not in formulasmith.report(run).read_text("utf-8")


def test_constraints_and_a_tail_criterion():
    options = {"template": "-x + ?", "require": "y", "rising": "y", "criterion": "cvar(0.8)", "max_size": 5}
    run = formulasmith.discover(
        written(PICK + "return x[k] - y[k]"), generations=1, progress=False, **options
    )
    rng = np.random.default_rng(0)
    costs = np.sort((rng.random((200_000, 3)) - rng.random((200_000, 3))).min(axis=1))
    assert str(run.best) == "-x + y" and agrees(run.formulas[0], costs[160_000:].mean(), 0.001)


@pytest.mark.parametrize(
    ("name", "formula", "reference"),
    [("bin_packing", "best fit", 4.13), ("linear_bandit", "mean + 1.98*sd", 26.6)],
)
def test_examples_meet_their_reference_values(name, formula, reference):
    found = score(shutil.copy(EXAMPLES / f"{name}.py", "."), formula)
    assert "compiled with" in str(found) and agrees(found[0], reference, 0.01 * reference)


@pytest.mark.parametrize("path", ['"sizes.txt"', 'f"{name}.{kind}"'])
def test_a_changed_data_file_is_noticed_although_no_trial_episode_shows_it(path):
    body = "name, kind = 'sizes', 'txt'\nopen('notes.txt', 'a').write('.')\n"
    body += f"return x[k] + (len(open({path}).read()) > 9)"
    Path("sizes.txt").write_text("1 2 3")
    before = problem(written(PICK + body))
    assert not first_change(before, problem("sim.py"))
    Path("sizes.txt").write_text("1 2 4")
    assert "behaves differently" in first_change(before, problem("sim.py"))
    with pytest.raises(FormulasmithError, match=r"sizes\.txt has changed"):
        score(before, "x", episodes=4)
    Path("sizes.txt").write_text("1 2 3")
    assert score(before, "x", episodes=4)[0].value > 0


LAZY = """
lazy import numpy as np
lazy from lazy_helper import doubled
lazy import not_installed
variables, minimise = frozendict(x="a draw"), "cost"
def episode(formula: OnlyForTypeCheckers, rng) -> float:
    return doubled(np.abs(np.array([-3.0, -4.0])[formula.best(np.array([0.0, 1.0]))]))
"""


@pytest.mark.parametrize("as_file", [True, False])
def test_lazy_imports_and_unevaluated_annotations_compile(as_file, monkeypatch):
    Path("lazy_helper.py").write_text("def doubled(x: Unknown): return 2 * x")
    Path("sim.py").write_text(LAZY)
    if not as_file:
        monkeypatch.syspath_prepend(Path.cwd())
    found = score("sim.py" if as_file else runpy.run_path("sim.py"), "x", "-x")
    sys.modules.pop("lazy_helper", None)
    assert [each.value for each in found] == [8, 6] and "compiled with" in str(found)
