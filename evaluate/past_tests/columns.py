"""What each column of a table of past tests holds, judged by its name.

A column's role is what it is read as, such as the variant or the clicks, and its place is its index in the header. The
role `alike` is the number of visitors who had the row's outcome.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from formulasmith.errors import FormulasmithError, require_choice

# Where a file has several columns for one role, a name of an earlier group wins.
_NAMES = {
    "experiment": ("experiment", "test abtest exp", "campaign study"),
    "variant": ("variant", "arm variation treatment", "group version bucket condition headline"),
    "impressions": (
        "impressions",
        "visitors views users sessions visits trials exposures pageviews shown sent n samplesize",
        "count impr recipients",
    ),
    "clicks": (
        "clicks",
        "conversions successes converted clicked conversion click success purchases orders signups",
        "purchased linkclicks",
    ),
    "reward": ("reward", "rewards revenue", "value outcome amount"),
    "user": (
        "user visitor uid",
        "userpseudo fullvisitor customer client account member player subject cookie anonymous distinct",
        "stableid unitid deviceid email",
    ),
}
OUTCOMES = ("clicks", "rate", "percent", "reward", "sum", "mean")
"""The roles that can give the outcome, in order of preference. `sum` is a reward that the user declares a sum."""
SPREADS = ("std", "variance", "squares")
ROLES = ("experiment", "variant", "impressions", *OUTCOMES, *SPREADS, "user", "alike")
_OTHER_ROLE = {
    "impression": "impressions",
    "visitors": "impressions",
    "conversions": "clicks",
    "revenue": "reward",
}

_CLICK_WORDS = {*" ".join(_NAMES["clicks"]).split(), "conv", "through", "clickthrough", "purchase", "signup"}
_REWARD_WORDS = {*" ".join(_NAMES["reward"]).split(), "metric"}
_VISITOR_WORDS = {"visitor", "user", "visit", "session", "impression", "view", "capita"}
_SPREAD_WORDS = {
    "std": {"std", "sd", "stdev", "stddev", "standard", "deviation", "dev"},
    "variance": {"variance", "var"},
    "squares": {"squares", "squared", "sq", "sumsq"},
}
_PERCENT_WORDS = {"%", "percent", "percentage", "pct"}
_RATE_WORDS = {"rate", "ctr", "cvr", "cr", "ratio", *_PERCENT_WORDS}
_MEAN_WORDS = {"mean", "avg", "average", "arpu", "rpv", "rpu"}
_RUNNING_WORDS = {"cumulative", "cum", "running", "accumulated"}
_FILLERS = {"total", "unique", "number", "of", "num", "sum", "in", *_RUNNING_WORDS}
_SCALES = {"k", "m", "000", "000s", "1000s", "thousands", "millions"}

_KINDS = {
    "time": "date day week month hour time timestamp datetime period ds dt snapshot asof days weeks datum fecha",
    "metric": "metric metrics goal event kpi measure funnel objective",
    "segment": (
        "segment device platform browser os country region city market locale language channel source "
        "gender age cohort"
    ),
    "visitors": "reach traffic audience recipients participants delivered exposed assigned sample people",
    "experiment": "experiment exp test trial flag",
}


def key(name: str) -> str:
    """A column's name without case, spaces or punctuation, for comparing names."""
    return "".join(_words(name))


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name)).replace("/", " per ")
    return re.findall(r"[^\W_]+|%", spaced.casefold())


def _stem(name: str) -> str:
    """A name without the parts that say nothing of its role: `Test ID` gives "test", `Revenue (EUR)` "revenue"."""
    words = [word for word in _words(re.sub(r"\(.*\)|\[.*\]", "", name, flags=re.S)) if word not in _FILLERS]
    stem = re.sub(r"^(total|unique|numberof|num)(?=.)|(?<=.)(id|name|key|count)$", "", "".join(words))
    if len(words) > 1 and (words[0] == "n" or words[-1] == "count"):
        return stem.removeprefix("n" * (words[0] == "n")).removesuffix("s") + "s"
    return re.sub(r"^(experiment|exp|abtest|test|ab)(?=group|variant|arm|variation|bucket)", "", stem)


def _statistic(name: str) -> str | None:
    """The role of a column that is named as a rate, a mean or a spread.

    The result is "" if the statistic is not of the outcome, and None if the name is not that of a statistic.
    """
    words = _words(name)
    if "per" in words:
        place = words.index("per")
        if not {word.removesuffix("s") for word in words[place + 1 :]} & _VISITOR_WORDS:
            return ""
        words = [*words[:place], "mean"]
    units = set(_words(" ".join(re.findall(r"\(.*\)|\[.*\]", name, re.S))))
    marks = set(words) & {*_RATE_WORDS, *_MEAN_WORDS}.union(*_SPREAD_WORDS.values())
    subject = set(words) - marks - _FILLERS - units
    if not marks:
        return None
    if not (subject <= _CLICK_WORDS or subject <= _REWARD_WORDS):
        return ""
    for role, spread_words in _SPREAD_WORDS.items():
        if marks & spread_words:
            return role
    if subject & _CLICK_WORDS or (not subject and marks - _PERCENT_WORDS and marks <= _RATE_WORDS):
        return "rate"
    return "mean" if marks <= _MEAN_WORDS else ""


def says_percent(name: str) -> bool:
    return bool(_PERCENT_WORDS.intersection(_words(name)))


def says_yes_or_no(name: str) -> bool:
    """Whether the name suggests a flag, as `converted` does, and not a count, as `conversions` does."""
    return key(name).endswith("ed")


def says_running(name: str) -> bool:
    return bool(_RUNNING_WORDS.intersection(_words(name)))


def kind_of(name: str) -> str:
    """What a column without a role seems to hold: a key of `_KINDS`, "measure" for a further figure, or ""."""
    words = [word for word in _words(name) if word not in ("name", "id", "key", "type")]
    roles = " ".join(group for role in ("impressions", "clicks", "reward") for group in _NAMES[role])
    if _statistic(name) is not None or _stem(name) in roles.split():
        return "measure"
    # `event_count` and `test_score` name no metric and no test, so for those only the last word counts.
    kinds = (
        kind
        for kind, names in _KINDS.items()
        if set(names.split()).intersection(words[-1:] if kind in ("metric", "experiment") else words)
    )
    return next(kinds, "")


def chosen_roles(columns: Mapping[str, str]) -> dict[str, str]:
    """The user's column for each role. An empty name says that the table has none."""
    chosen = {}
    for spelt, name in columns.items():
        role = _OTHER_ROLE.get(spelt.strip().lower(), spelt.strip().lower())
        require_choice("column role", role, ROLES)
        if role in ("clicks", "reward") and _statistic(name) in ("rate", "mean"):
            role = str(_statistic(name))
        chosen[role] = name.strip()
    return chosen


def candidates(names: Sequence[str], chosen: Mapping[str, str]) -> dict[str, list[int]]:
    """The places that could hold each role."""
    taken = {key(name) for name in chosen.values()}
    free = {place: (name, _statistic(name)) for place, name in enumerate(names) if key(name) not in taken}
    plain = {
        place: (key(name), _stem(name)) for place, (name, statistic) in free.items() if statistic is None
    }
    found = {}
    for role in ROLES:
        if role in chosen:
            options = [[p for p, name in enumerate(names) if chosen[role] and key(name) == key(chosen[role])]]
        else:
            options = [
                [place for place, forms in plain.items() if forms[form] in group.split()]
                for group in _NAMES.get(role, ())
                for form in range(2)
            ] or [[place for place, (_, statistic) in free.items() if statistic == role]]
            if role == "impressions":
                # An exact name beats a loose one only if they share a stem: `users` beats `Total users`, `Views` ties.
                exact, loose = options[2:4]
                options[2] = [*exact, *(p for p in loose if plain[p][1] not in (plain[q][1] for q in exact))]
        if places := next(filter(None, options), None):
            # `Variation ID` and `Variation name` identify the same thing, so the ID is used.
            ids = [place for place in places if key(names[place]).endswith("id")]
            is_one = role in ("experiment", "variant") and len({_stem(names[place]) for place in places}) == 1
            found[role] = ids if is_one and len(ids) == 1 else places
    return found


def find_roles(names: Sequence[str], chosen: Mapping[str, str]) -> dict[str, int]:
    """The place of each role's column. One outcome is kept, and with an amount also any clicks and one spread."""
    found = candidates(names, chosen)
    listed = ", ".join(repr(name[:30]) for name in names[:12])

    def missing(role: str, wanted: str) -> FormulasmithError:
        return FormulasmithError(
            f"there is no column {wanted} among {listed or 'none'}. Name it with --column {role}=NAME."
        )

    for role, name in chosen.items():
        if name and role not in found:
            raise missing(role, repr(name))
    if "variant" not in found:
        raise missing("variant", "for the variant")
    # An amount that the user names comes first, then whatever else they name, and then clicks.
    named = [role for role in reversed(OUTCOMES) if chosen.get(role)]
    outcome = next((role for role in (*named, *OUTCOMES) if role in found), None)
    if outcome is None:
        raise missing("clicks=NAME, or with rate=, reward= or mean", "for clicks, a rate or an amount")
    kept = ["experiment", "variant", "impressions", "user", "alike", outcome]
    if outcome in ("reward", "sum", "mean"):
        spreads = sorted((role for role in SPREADS if role in found), key=lambda role: role not in chosen)
        kept += ["clicks", *spreads[:1]]
    roles = {role: found[role] for role in kept if role in found}
    if "alike" in roles:
        roles = {role: roles[role] for role in ("experiment", "variant", "alike", outcome) if role in roles}
    if len({places[0] for places in roles.values()}) < len(roles):
        raise FormulasmithError("one column is given for two roles. Check --column.")
    for role, places in roles.items():
        if len(places) > 1:
            both = " and ".join(repr(names[place]) for place in places[:2])
            raise FormulasmithError(f"both {both} could hold the {role}. Choose with --column {role}=NAME.")
        if role in ("impressions", "clicks") and _SCALES.intersection(_words(names[places[0]])):
            raise FormulasmithError(
                f"{names[places[0]]!r} is not in whole counts. Multiply it out, and rename it."
            )
    return {role: places[0] for role, places in roles.items()}


def outcome_of(roles: Mapping[str, int]) -> str:
    return next(role for role in reversed(OUTCOMES) if role in roles)
