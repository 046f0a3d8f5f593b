"""Reading tables of past tests: rightly, or not at all."""

import gzip
import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from helpers import CLEAN, HEADER, read
from hypothesis import given
from hypothesis import strategies as st

import formulasmith
from formulasmith import FormulasmithError, problem, score
from formulasmith.evaluate.past_tests import sheets

EXPECTED = (((800, 8, 8, 8), (900, 0, 0, 0)), ((11500, 90, 90, 90), (12000, 1300, 1300, 1300)))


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


ROWS = [("one", "A", 12000, 1300), ("one", "B", 11500, 90), ("two", "A", 800, 8), ("two", "B", 900, 0)]


def table(header, row):
    """`row(experiment, variant, visitors, clicks)` gives the lines that stand for one row of CLEAN."""
    return "\n".join([header, *(row(*cells) for cells in ROWS)]) + "\n"


def split(header, first, second):
    """Each row in two parts, of which the second has more visitors and no more clicks."""
    return (
        table(
            f"experiment,variant,{header},impressions,clicks",
            lambda e, v, n, c: f"{e},{v},{first},300,{c - c // 3}\n{e},{v},{second},{n - 300},{c // 3}",
        )
        .replace("300,867", "1000,867")
        .replace("11700,433", "11000,433")
    )


def running(dates, header="date"):
    """Growing to CLEAN's counts on the last date, with the rows in no order."""
    lines = [
        f"{date},{e},{v},{n * day // len(dates)},{c * day // len(dates)}"
        for e, v, n, c in ROWS
        for day, date in enumerate(dates, 1)
    ]
    np.random.default_rng(0).shuffle(lines)
    return "\n".join([f"{header},{HEADER.strip()}", *lines])


DEVICES = split("device", "phone", "desktop")
EVERY_DEVICE = "".join(f"{e},{v},Alle,{n},{c}\n" for e, v, n, c in ROWS)
RIGHT = {
    "a total variant": (
        CLEAN + "one,Gesamt,23500,1390\ntwo,Gesamt,1700,8\n",
        {},
        "2 rows where 'variant' is 'Gesamt'",
    ),
    "subtotals": (CLEAN + "one Total,,23500,1390\n,Total,25200,1398\n", {}, "2 rows with a total"),
    "a total experiment": (CLEAN + "All,A,12800,1308\nAll,B,12400,90\n", {}, "'experiment' is 'All'"),
    "segments": (DEVICES, {}, "Added up each variant's rows over 'device'"),
    "a total segment": (DEVICES + EVERY_DEVICE, {}, "4 rows where 'device' is 'Alle'"),
    "two breakdowns": (
        DEVICES + split("device", "US", "other").partition("\n")[2] + EVERY_DEVICE,
        {},
        "16 rows breaking down a larger row",
    ),
    "days": (split("day", "2026-01-01", "2026-01-02"), {}, "over 'day'"),
    "overlapping exports": (
        split("day", "2026-01-01", "2026-01-02") + "one,A,2026-01-02,11000,433\none,B,2026-01-02,11200,30\n",
        {},
        "2 rows repeating an earlier row",
    ),
    "one metric": (
        table(
            "test,arm,goal,users,conversions", lambda e, v, n, c: f"{e},{v},Buy,{n},{c}\n{e},{v},cart,{n},99"
        ),
        {"where": {"Goal": "buy"}},
        "4 rows not chosen by --where",
    ),
    "all but one": (
        CLEAN + "one,holdout,5,0\nthree,,70,1\n",
        {"where": ["variant!=holdout", "variant!="]},
        "2 rows",
    ),
    "running totals": (
        running(["2026-01-30", "2026-01-31", "2026-02-01"]),
        {"cumulative": True},
        "8 rows with an",
    ),
    "days first": (
        running(["11/01/2026", "12/01/2026", "01/02/2026"]),
        {"cumulative": True},
        "earlier running",
    ),
    "months first": (
        running(["01/11/2026", "01/12/2026", "02/01/2026"]),
        {"cumulative": True},
        "earlier running",
    ),
    "foreign dates": (
        running(["31. Januar 2026", "1. Februar 2026", "1. März 2026"], "Tag"),
        {"cumulative": True},
        "",
    ),
    "counts of each outcome": (
        table("test,arm,converted,users", lambda e, v, n, c: f"{e},{v},False,{n - c}\n{e},{v},True,{c}"),
        {},
        "how many visitors did that from 'users'",
    ),
    "ids and names": (
        table("test,Variation Name,Variation ID,users,clicks", lambda e, v, n, c: f"{e},x,{v},{n},{c}"),
        {},
        "",
    ),
    "weeks": (running(["Week 9", "Week 10"], "Week"), {"cumulative": True}, "earlier running"),
    "rates": (
        table("test,arm,users,CTR", lambda e, v, n, c: f"{e},{v},{n},{c / n:.6f}"),
        {},
        "rates from 'CTR'",
    ),
    "percent signs": (
        table("test,arm,users,conversion", lambda e, v, n, c: f"{e},{v},{n},{c / n:.4%}"),
        {},
        "rates",
    ),
    "percent": (
        table("test,arm,users,Conv. %", lambda e, v, n, c: f"{e},{v},{n},{100 * c / n:.4f}"),
        {},
        "rates",
    ),
    "means of clicks": (
        table("test,arm,n_users,mean,var", lambda e, v, n, c: f"{e},{v},{n},{c / n},{c / n * (1 - c / n)}"),
        {},
        "variances from 'var'",
    ),
    "joined files": (
        f"Export\n{HEADER}one,A,12000,1300\none,B,11500,90\nExport\n\ufeff{HEADER.title()}two,A,800,8\ntwo,B,900,0",
        {},
        "1 row with the header again",
    ),
    "exponents": (CLEAN.replace("11500", "1.150E+04"), {}, ""),
    "a broken header": (CLEAN.replace("impressions", '"Unique\nvisitors"'), {}, "'Unique visitors'"),
    "quotes in labels": (
        CLEAN.replace("one,A", 'one,A 5" screen').replace("two,B", 'two,"B, or\nC"'),
        {},
        "",
    ),
    "ragged rows": (CLEAN.replace("1300", "1300,,").replace("two,B", 'two, "B, bold"'), {}, ""),
}


@pytest.mark.parametrize("layout", RIGHT)
def test_layouts_that_give_the_clean_counts_and_say_how(layout):
    text, options, remark = RIGHT[layout]
    task = read(text, **options)
    assert task.experiments == EXPECTED and remark in " ".join(task.notes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (RIGHT["one metric"][0], "'goal' holds several metrics.*--where 'goal=Buy'"),
        (RIGHT["one metric"][0].replace("goal", "Ziel"), "same visitors, as metrics do.*--where 'Ziel=Buy'"),
        (RIGHT["running totals"][0], "running totals.*--cumulative"),
        (RIGHT["days first"][0].replace("date", "Tag"), "--cumulative"),
        (
            table(HEADER.strip(), lambda e, v, n, c: f"{e},{v},{n // 2},{c // 2}\n{e},{v},{n},{c}"),
            "--cumulative",
        ),
        (RIGHT["foreign dates"][0], "--cumulative"),
        (DEVICES + EVERY_DEVICE.replace("Alle", "").replace("00,", "50,"), "'' that overlaps"),
        (
            DEVICES + table("", lambda e, v, n, c: f"{e},{v},new,{n - 70},{c}\n{e},{v},back,70,0"),
            "several ways.*--where 'device=phone' --where 'device=desktop'",
        ),
        (
            split("day", "2026-01-01", "2026-01-02") + "one,A,2026-01-02,40,3\n",
            "several rows for '2026-01-02'",
        ),
        ("arm,Total users,Views,clicks\nA,10,50,2\nB,10,50,3\n", "both 'Views' and 'Total users'"),
        (CLEAN + CLEAN, "4 rows repeat earlier ones"),
        (DEVICES + EVERY_DEVICE.replace("Alle", "All").replace("00,", "50,"), "'All' that overlaps.*--where"),
        (CLEAN + "one,All,23400,1385\ntwo,All,1690,8\n", "nearly the sum.*variant!=All"),
        (CLEAN + "Total,,25000,1398\n", "line 6: the variant is empty, and the row is not a total"),
        (CLEAN.replace("clicks", "conversion rate"), "too large for a fraction"),
        ("test,arm,users,CTR (%)\nx,A,900,0.5\nx,B,900,0.75\n", "percentages or fractions"),
        ("test,arm,users,conversion\nx,A,900,0.05\nx,B,900,0.0625\n", "--column rate='conversion'"),
        (
            "test,arm,users,revenue,std\nx,A,900,2.5,12\nx,B,900,2.25,12\n",
            "too small for a sum.*--column mean=",
        ),
        ("test,arm,users,revenue,std\nx,A,20,50.5,1\nx,B,80,51,1\n", "does not grow with the visitors"),
        ("test,arm,reach,revenue\nx,A,900,2500\nx,B,900,2000\n", "no column of visitors"),
        (
            "test,arm,date,reach,revenue\n"
            + "".join(f"x,{v},2026-01-{d},90,{d}5\n" for v in "AB" for d in range(10, 30)),
            "no column of visitors",
        ),
        (CLEAN.replace("impressions", "Impressions (000s)"), "not in whole counts"),
        (CLEAN.replace("one,A", 'one,"A').replace("two,A", 'two,A"'), "line 2: a quote opens a cell"),
        (CLEAN.replace("two,A", 'two,"A'), "line 4: a quote opens a cell"),
        (CLEAN + "experiment,variant,clicks,impressions\n", "line 6: it is a header with other columns"),
    ],
)
def test_layouts_that_could_be_misread_are_refused_with_the_remedy(text, cause):
    with pytest.raises(FormulasmithError, match=cause):
        read(text)


def test_options_settle_what_was_refused():
    assert read(CLEAN + CLEAN, cumulative=True).experiments == EXPECTED
    assert read(CLEAN + CLEAN, cumulative=False).experiments[0][0] == (1600, 16, 16, 16)
    percent = "test,arm,users,CTR (%)\nx,A,800,0.5\nx,B,800,0.75\n"
    for role, clicks in (("percent", [4, 6]), ("rate", [400, 600])):
        assert [variant[1] for variant in read(percent, columns={role: "CTR (%)"}).experiments[0]] == clicks
    assert (
        len(
            read(
                CLEAN.replace("experiment", "trial"), columns={"experiment": ""}, cumulative=False
            ).experiments
        )
        == 1
    )
    with pytest.raises(FormulasmithError, match="not running totals"):
        read(DEVICES.replace("device", "day").replace("phone", "2").replace("desktop", "1"), cumulative=True)
    with pytest.raises(FormulasmithError, match=r"no row meets --where\. 'variant' has 'A', 'B'"):
        read(CLEAN, where="variant=C")


def test_a_variant_is_not_a_total_by_its_name_or_by_one_coincidence():
    named = read(HEADER + "x,Total,2000,90\nx,Subtotal,1000,50\nx,Other,1000,55\n")
    coincidence = read(HEADER + "x,A,200,9\nx,B,100,4\nx,C,100,5\ny,A,200,7\ny,B,100,4\ny,C,100,5\n")
    assert [len(test) for test in named.experiments + coincidence.experiments] == [3, 3, 3]


@pytest.mark.parametrize(
    "text",
    [
        "test,arm,visitors,Revenue,std\nx,A,100,250,3\nx,B,200,-100,4\n",
        "test,arm,visitors,Revenue (per visitor),std\nx,A,100,$2.50,3\nx,B,200,-$0.50,4\n",
        "test;arm;visitors;avg_revenue;revenue_variance\nx;A;100;2,5 €;9\nx;B;200;(0,5);16\n",
        "test,arm,visitors,sum_revenue,sum_of_squares\nx,A,100,250,1525\nx,B,200,-100,3250\n",
    ],
)
def test_amounts_as_sums_or_means(text):
    assert read(text).experiments == (((100, 100, 250, 1525), (200, 200, -100, 3250)),)


def test_a_missing_variance_is_taken_from_the_experiment():
    task = read("test,arm,users,mean,variance\nx,A,100,2,16\nx,B,100,3,\ny,A,10,5,1\ny,B,10,5,1\n")
    assert task.experiments[1][1] == (100, 100, 300, 100 * (36 + 9)) and "1 rows do not show" in task.notes[1]


def visits(header, row):
    """Twelve users of A, of whom three pay, and twelve of B, of whom four do."""
    return "\n".join([header, *(row(user, "AB"[user % 2], int(user < 6 or user == 7)) for user in range(24))])


@pytest.mark.parametrize(
    ("text", "amount"),
    [
        (
            visits(
                "user_id,timestamp,group,page,converted",
                lambda u, v, c: f"{u},2026-01-0{1 + u % 3},{v},{v}.html,{c}",
            ),
            1,
        ),
        (visits("user id,test group,sessions,converted", lambda u, v, c: f"u-{u},{v},{u + 2},{c}"), 1),
        (
            visits(
                "User,Arm,Clicked", lambda u, v, c: f"{u},{v},0\n{u},{v},{c}" + f"\n{u},{v},{c}" * (u % 3)
            ),
            1,
        ),
        (visits("user,arm,clicked", lambda u, v, c: f"{u // 2},{v},{c}"), 1),
        (visits("arm,revenue", lambda u, v, c: f"{v},{'5.5' * c}"), 5.5),
        (visits("user,arm,revenue", lambda u, v, c: f"{u},{v},{7 * c}\n{u},{v},{'-$1.50' if c else 0}"), 5.5),
        (visits("user_pseudo_id,arm,clicked", lambda u, v, c: f"{u}.1,{v},0\n{u}.1,{v},{c}"), 1),
        (visits("arm,page_views,converted", lambda u, v, c: f"{v},{2 + u % 3},{c}"), 1),
        (visits("arm,revenue", lambda u, v, c: f"{v},{'$5.50' if c else ' $ - '}"), 5.5),
        (visits("user,arm,event,value", lambda u, v, c: f"{u},{v},seen," + f"\n{u},{v},paid,5.5" * c), 5.5),
        ("arm,converted,count\nA,0,9\nA,1,3\nB,1,4\nB,0,8", 1),
        (visits("arm,revenue", lambda u, v, c: f"{v},{5.5 * c}") + "\nTotal,38.5", 5.5),
    ],
)
def test_raw_logs_count_each_user_once(text, amount):
    assert read(text).experiments == (tuple((12, paid, paid * amount, paid * amount**2) for paid in (3, 4)),)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            visits("user,arm,metric,value", lambda u, v, c: f"{u},{v},cart,1\n{u},{v},buy,{c}"),
            "--where 'metric=cart'",
        ),
        (
            visits("feature_flag,arm,clicked", lambda u, v, c: f"f{u % 3},{v},{c}"),
            "'feature_flag' could be it",
        ),
        (visits("arm,revenue", lambda u, v, c: f"{v},{'' if u == 9 else c}"), "line 11.*not a number"),
        (visits("arm,revenue", lambda u, v, c: f"{v},{'' if u == 0 else 1.5 * c}"), "line 2: revenue is ''"),
        (visits("user,arm,revenue", lambda u, v, c: f"{u},{v},"), "line 2: revenue is ''"),
    ],
)
def test_raw_logs_that_could_be_misread(text, cause):
    with pytest.raises(FormulasmithError, match=cause):
        read(text)


def test_a_column_of_clients_is_not_one_of_users():
    rows = [f"c{test},t{test},{arm},900,30,{750 + test}" for test in range(20) for arm in "AB"]
    task = read("\n".join(["client,test,arm,visitors,orders,revenue", *rows]), columns={"reward": "revenue"})
    assert {variant[:2] for test in task.experiments for variant in test} == {(900, 30)}
    with pytest.raises(FormulasmithError, match=r"rows in several variants.*--column user="):
        read(visits("account,arm,clicked", lambda u, v, c: f"{u // 8},{v},{c}"))


def test_a_repeated_amount_is_a_total_or_a_price():
    text = visits("user,arm,revenue", lambda u, v, c: f"{u},{v},{5.5 * c}\n{u},{v},{5.5 * c}")
    with pytest.raises(FormulasmithError, match=r"--cumulative.*--column sum='revenue'"):
        read(text)
    assert read(text, cumulative=True).experiments[0][0][:3] == (12, 3, 16.5)
    assert read(text, columns={"sum": "revenue"}).experiments[0][0][:3] == (12, 3, 33)


def test_a_placeholder_is_not_one_user():
    rows = [f"{'(not set)' if u % 3 else u},{'AB'[u % 2]},{int(u < 30)}" for u in range(300)]
    assert read("\n".join(["user,arm,clicked", *rows])).experiments == (((150, 15, 15, 15),) * 2,)


def test_a_tiny_raw_log():
    assert read("arm,clicked\nA,1\nA,0\nB,0\nB,0").experiments == (((2, 0, 0, 0), (2, 1, 1, 1)),)


def test_rows_keep_their_lines_across_batches(monkeypatch):
    monkeypatch.setattr(sheets, "_BLOCK_BYTES", 256)
    lines = [f"user-{u:0{u % 20}},{'AB'[u % 2]},{int(u % 10 < 3)}{',' * (u % 7 == 0)}" for u in range(400)]
    task = read("\n".join(["user,arm,clicked", *lines, "", *lines]))
    assert task.experiments == (((200, 40, 40, 40), (200, 80, 80, 80)),)
    with pytest.raises(FormulasmithError, match="line 403: clicked is 'x'"):
        read("\n".join(["user,arm,clicked", *lines, "", "9,A,x", *lines]))


def test_frames_and_other_formats():
    frame = pd.read_csv(io.StringIO(CLEAN))
    Path("log.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    frame.to_parquet("log.parquet")
    frame.to_excel("log.xlsx", index=False, startrow=2)
    frame.set_index(["experiment", "variant"]).to_excel("merged.xlsx")
    dated = frame.assign(day=pd.Timestamp("2026-01-01"), size=pd.cut(frame.impressions, 2))
    assert problem(dated, where={"day": "2026-01-01"}).experiments == EXPECTED
    mixed = frame.astype({"variant": "category", "clicks": float, "impressions": object})
    mixed.loc[0, "impressions"] = "12 000"
    polars = pl.read_csv(CLEAN.encode())
    frames = (frame, frame.groupby(["experiment", "variant"]).sum(), mixed, polars, polars.lazy())
    for source in ("log.csv.gz", "log.parquet", "log.xlsx", "merged.xlsx", *frames):
        assert problem(source).experiments == EXPECTED
    assert "class Policy" in formulasmith.export(frame, "mean", horizon=10, also=polars.head(2))
    with pytest.raises(FormulasmithError, match="row 2: clicks is ''"):
        problem(frame.assign(clicks=[1, np.nan, 1, 1]))


def test_a_workbooks_percent_cells_and_sheets():
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("June")):
        for row in (["arm", "users", "Conversion %"], ["A", 1000, 0.005], ["B", 1000, 0.009]):
            sheet.append(row)
        sheet["C2"].number_format = sheet["C3"].number_format = "0.0%"
    book.save("book.xlsx")
    assert problem("book.xlsx", sheet="June").experiments == (((1000, 5, 5, 5), (1000, 9, 9, 9)),)
    with pytest.raises(FormulasmithError, match="--sheet"):
        problem("book.xlsx")


@pytest.mark.parametrize("name", ["log.csv.gz", "log.parquet", "log.xlsx"])
def test_a_file_that_is_not_what_its_name_says(name):
    with pytest.raises(FormulasmithError, match=name):
        read(CLEAN, name)


def test_a_search_first_says_what_it_understood(cli):
    Path("log.csv").write_text(running(["2026-01-01", "2026-01-02"]))
    searched = cli(
        "discover", "log.csv", "--cumulative", "--where", "variant!=C", "--horizon", 20, "--generations", 1
    )
    assert "Found 2 experiments, 4 variants and 25,200 visitors" in searched.stderr
    assert "typical gap" in searched.stderr and searched.returncode == 0


def test_a_day_is_never_taken_for_a_total():
    rows = [
        f"one,{v},2026-01-0{day},{1000 * day},{clicks * day}"
        for day in (1, 2, 3)
        for v, clicks in (("A", 50), ("B", 60))
    ]
    text = "experiment,variant,date,impressions,clicks\n" + "\n".join(rows)
    assert read(text, cumulative=True).experiments == (((3000, 150, 150, 150), (3000, 180, 180, 180)),)


def test_long_ids_are_compared_as_text():
    first, second = "12345678901234567890", "12345678901234567891"
    text = CLEAN.replace("one", first).replace("two", second)
    assert read(text, where={"experiment": second}).experiments == EXPECTED[:1]
