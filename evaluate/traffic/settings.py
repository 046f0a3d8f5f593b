"""Traffic weights: their settings."""

from typing import Annotated, TypedDict

from formulasmith.evaluate.core.kinds import Kind, Range, Setting, settings_of


class TrafficSettings(TypedDict, total=False):
    periods: Annotated[
        Range,
        Setting(
            str,
            "N",
            "Make the problem one of traffic weights, which are set once in each of N periods. It may be a range.",
        ),
    ]
    visitors: Annotated[
        Range,
        Setting(
            str, "N", "The visitors in one period, or a range. [default: each past test's own, or else 1,000]"
        ),
    ]
    min_share: Annotated[
        float, Setting(float, "X", "The least share of the traffic that any variant gets. [default: 0.01]")
    ]
    after: Annotated[
        int,
        Setting(
            int,
            "N",
            "After the last period, N more visitors get the winning variant and count towards regret.",
        ),
    ]
    delay: Annotated[int, Setting(int, "N", "With traffic weights, conversions arrive N periods late.")]
    count_at_once: Annotated[
        bool,
        Setting(
            bool, None, "Whether visitors are counted before their late conversions arrive. [default: no]"
        ),
    ]
    late_variant: Annotated[
        bool, Setting(bool, None, "Whether one variant joins halfway through a test. [default: no]")
    ]
    weekday: Annotated[
        float, Setting(float, "X", "All rates swing up and down by this share in every 7 periods, as in 0.1.")
    ]
    trend: Annotated[
        float | str | tuple[float, float],
        Setting(
            str, "X", "All rates change by this share over a test, as in -0.2. A range is written -0.2:0.2."
        ),
    ]


TRAFFIC = Kind(
    __package__,
    tasks={"traffic": "problem:Traffic"},
    settings=settings_of(TrafficSettings),
    built_on="loading:built_on",
    chosen_by=("periods", "visitors", "min_share", "count_at_once", "late_variant", "weekday", "trend"),
    starters={".toml": "starter:files"},
)
