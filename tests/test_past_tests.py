import numpy as np
import pytest
from helpers import agrees
from hypothesis import given
from hypothesis import strategies as st

import formulasmith
from formulasmith import FormulasmithError, problem, score
from formulasmith.evaluate.bandit.layout import FIELD_MEAN

HEADER = "experiment,variant,impressions,clicks\n"
CLEAN = HEADER + "one,A,12000,1300\none,B,11500,90\ntwo,A,800,8\ntwo,B,900,0\n"
EXPECTED = (((800, 8, 8, 8), (900, 0, 0, 0)), ((11500, 90, 90, 90), (12000, 1300, 1300, 1300)))


def read(text, name="log.csv", **options):
    with open(name, "w", encoding=options.get("encoding", "utf-8"), newline="") as file:
        file.write(text)
    return problem(name, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.upper().replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "Results of our tests, 2026\n\n,,,\n"
        + CLEAN.replace("two,A", "\n,,,\ntwo,A")
        + "Total,,25200,1398\nExported on Monday\n",
        (
            "sep=;\nTest "
            "ID;Arm;Visitors;Conversions;Rate\none;A;12.000;1.300;10,8%\none;B;11.500;90;0,8%\ntwo;A;800;8;1%\ntwo;B;900;0;0%\n"
        ),
        HEADER + 'one,A,"12,000","1,300"\none,B,"11,500",90\ntwo,A,800,8\ntwo,B,900,0\n',
        (
            "test;variant;views;clicks\none;A;12 000,00;1 "
            "300,00\none;B;11\u202f500;90,0\ntwo;A;8E+02;8\ntwo;B;900;0\n"
        ),
        "clicks,note,variant,experiment,impressions\n0,,B,two,900\n1000,x,A,one,2000\n300,,ａ,One.,10000\n8,,A,two,800\n90,,B,one,11500\n",
    ],
)
def test_files_as_people_save_them(text):
    assert read(text).experiments == EXPECTED


def test_options_name_columns_and_encoding():
    text = CLEAN.replace(HEADER, "Prüfung,Fassung,Besuche,Käufe\n")
    columns = {"experiment": "Prüfung", "variant": "fassung", "impressions": "Besuche", "clicks": "Käufe"}
    assert read(text, columns=columns, encoding="cp1252").experiments == EXPECTED
    with pytest.raises(FormulasmithError, match="--encoding"):
        problem("log.csv", columns=columns)


def test_a_raw_log_equals_its_sums():
    rows = [line.split(",") for line in CLEAN.splitlines()[1:]]
    visits = [f"{e},{v},{'TRUE' if i < int(c) else 'false'}" for e, v, n, c in rows for i in range(int(n))]
    np.random.default_rng(0).shuffle(visits)
    assert read("test,arm,converted\n" + "\n".join(visits)).experiments == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            CLEAN.replace("800,8", "800,801"),
            "line 4: clicks is '801', which is more than the 800 impressions",
        ),
        (CLEAN.replace("800,8", "800,-8"), "line 4.*negative"),
        (CLEAN.replace("800,8", "800,0.01"), "line 4.*whole number"),
        (CLEAN.replace("800,8", "800,"), "line 4.*not a number"),
        (CLEAN.replace("800,8", "nan,8"), "line 4.*not a number"),
        (CLEAN.replace("12000", "12,000"), "line 2: it has 5 cells"),
        (CLEAN.replace("two,B", ",B"), "line 5: the experiment is empty"),
        (CLEAN.replace("experiment", "trial"), "--column experiment=NAME"),
        (CLEAN.replace("impressions", "reach"), "--column impressions=NAME"),
        ("test,arm,views,visitors,clicks\n", "both 'views' and 'visitors'"),
        ("test;arm;revenue\nx;A;1.250\nx;B;0\n", "line 2.*--decimal"),
        ("test,arm,visitors,revenue\nx,A,100,12.5\nx,B,100,3\n", "how rewards vary"),
        (HEADER, "two or more variants"),
        ("", "empty"),
    ],
)
def test_bad_files_name_their_cause(text, cause):
    with pytest.raises(FormulasmithError, match=cause):
        read(text)


@given(
    st.lists(
        st.tuples(st.integers(0, len(CLEAN)), st.sampled_from([*',;"\n\0.-e 09{}', "1e400", ""])), max_size=5
    )
)
def test_damaged_files_raise_only_our_error(edits):
    text = CLEAN
    for place, new in edits:
        text = text[:place] + new + text[place + 1 :]
    try:
        task = read(text, horizon=20)
    except FormulasmithError:
        return
    assert np.isfinite(score(task, "thompson", episodes=16)[0].value)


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
