"""Traffic weights: their settings."""

from formulasmith.evaluate.core.kinds import Kind, Setting

TRAFFIC = Kind(
    __package__,
    tasks={"traffic": "problem:Traffic"},
    settings={
        "periods": Setting(
            str, "N", "Search for traffic shares that are set once in each of N periods, or a range."
        ),
        "visitors": Setting(
            str, "N", "Visitors a period, or a range. [default: each past test's own, or else 1,000]"
        ),
        "min_share": Setting(float, "X", "The least share of the traffic for any variant. [default: 0.01]"),
        "after": Setting(int),
        "delay": Setting(int, "N", "With --periods, it is in periods."),
        "count_at_once": Setting(
            bool, None, "Whether visitors are counted before their late conversions arrive. [default: no]"
        ),
        "late_variant": Setting(bool, None, "Whether one variant joins halfway. [default: no]"),
        "weekday": Setting(float, "X", "All rates swing by this share, up and down, every 7 periods."),
        "trend": Setting(
            str, "X", "All rates change by this share over a test, as in -0.2, or a range such as -0.2:0.2."
        ),
    },
    built_on="loading:built_on",
    chosen_by=("periods", "visitors", "min_share", "count_at_once", "late_variant", "weekday", "trend"),
    starters={".toml": "starter:files"},
)
