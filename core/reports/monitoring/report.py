"""The sections of the monitoring report, shared by the dashboard, `cases monitor` and report.html."""

from collections.abc import Iterable, Mapping

import pandas as pd

from core.cases import format_local_time
from core.monitoring import (
    FALSE_ALARM_RATE,
    TOLERATED_ODDS_RATIO,
    DriftKind,
    DriftTest,
    Exclusion,
    Observations,
    Performance,
    measure_performance,
)
from core.reports.document import Block, BulletList, Section, build_table
from core.reports.html import render_html_report
from core.reports.monitoring.charts import plot_calibration, plot_coverage_by_group, plot_drift, plot_pcr_by_group
from core.system.percentages import format_percent

_MIN_INFORMATIVE_CASE_COUNT = 50
_MAX_PERIOD_COUNT = 16
_STAGE_LABELS = {"1": "1: before the biopsy", "2": "2: with the biopsy", "3": "3: with a later scan"}
_EXCLUSION_PHRASES = {
    Exclusion.RETROSPECTIVE: "first scored when the outcome was already recorded",
    Exclusion.NO_PREDICTION: "with no prediction",
    Exclusion.NOT_PCR: "whose model or outcome is not of pCR",
    Exclusion.SYNTHETIC: "synthetic",
}
_DRIFT_PHRASES = {
    DriftKind.MORE_PCR: "more patients had pCR than predicted",
    DriftKind.FEWER_PCR: "fewer patients had pCR than predicted",
    DriftKind.LOW_COVERAGE: "sets missed the outcome more often than ε allows",
}


def render_monitoring_report(observations: Observations) -> str:
    """Return the content of report.html. It holds no identifier."""
    sections = [Section("Cases", [describe_observations(observations)])]
    if alerts := list_drift_alerts(observations):
        sections.append(Section("Drift alert", [BulletList(alerts)]))
    return render_html_report("Predictions against outcomes", sections + build_monitoring_sections(observations))


def describe_observations(observations: Observations) -> str:
    case_count = len(observations.frame)
    sentences = ["Synthetic cases: not real patients."] if observations.is_synthetic else []
    if case_count:
        sentences.append(
            f"Cases with an outcome and an earlier prediction: {case_count:,}. "
            "Each counts with the last result given before its outcome was recorded."
        )
        if case_count < _MIN_INFORMATIVE_CASE_COUNT:
            sentences.append("That is too few to judge a model: read the intervals.")
    else:
        sentences.append(
            "No case has an outcome and an earlier prediction yet. "
            "After surgery, enter the outcome on the case, or import a table with ypT and ypN, pCR or RCB class."
        )
    counts = observations.exclusion_counts
    if exclusions := [
        f"{counts[reason]:,} {phrase}" for reason, phrase in _EXCLUSION_PHRASES.items() if counts[reason]
    ]:
        sentences.append(f"Left out: {'; '.join(exclusions)}.")
    return " ".join(sentences)


def list_drift_alerts(observations: Observations) -> list[str]:
    """An alert for all cases stands for the same alert in a subtype."""
    alerts = []
    for model, tests in observations.drift_tests.items():
        raised = [test for test in tests if test.is_raised]
        overall_kinds = {test.kind for test in raised if test.subtype is None}
        alerts += [_describe_alert(model, test) for test in raised if not (test.subtype and test.kind in overall_kinds)]
    return alerts


def build_summary_table(observations: Observations) -> pd.DataFrame:
    groups = {"All": measure_performance(observations.frame)} | _measure_groups(observations.group_by("subtype"))
    return _build_performance_table("Subtype", groups)


def build_monitoring_sections(observations: Observations) -> list[Section]:
    if observations.frame.empty:
        return []
    subtypes = _measure_groups(observations.group_by("subtype"))
    periods = _measure_groups(_group_by_period(observations.frame))
    stages = _measure_groups((_STAGE_LABELS[stage], rows) for stage, rows in observations.group_by("stage"))
    return [
        Section(
            "By subtype",
            [
                "The subtype is the one known when the result was given. Brackets and bars are 95% intervals.",
                build_summary_table(observations),
                plot_pcr_by_group(subtypes),
                plot_coverage_by_group(subtypes),
            ],
        ),
        Section(
            "Calibration", ["The chance of pCR shown, against what happened.", plot_calibration(observations.frame)]
        ),
        Section(
            "Over time",
            [
                "Cases are grouped by the date of their prediction.",
                plot_pcr_by_group(periods),
                plot_coverage_by_group(periods),
                _build_performance_table("Period", periods),
            ],
        ),
        Section(
            "By stage and model",
            [
                _build_performance_table("Last stage", stages),
                _build_performance_table("Model", _measure_groups(observations.group_by("model"))),
            ],
        ),
        Section("Drift", _build_drift_blocks(observations)),
    ]


def _describe_alert(model: str, test: DriftTest) -> str:
    group = f" in {test.subtype} disease" if test.subtype else ""
    raised_at = format_local_time(test.rows["recorded_at"].iloc[test.alert_index])
    return f"Model {model}: {_DRIFT_PHRASES[test.kind]}{group}. Raised by an outcome recorded {raised_at}."


def _measure_groups(groups: Iterable[tuple[str, pd.DataFrame]]) -> dict[str, Performance]:
    return {name: measure_performance(rows) for name, rows in groups}


def _group_by_period(rows: pd.DataFrame) -> Iterable[tuple[str, pd.DataFrame]]:
    """Group by quarter, or by year if there would be more than _MAX_PERIOD_COUNT quarters."""
    times = pd.to_datetime(rows["scored_at"], format="ISO8601").dt.tz_localize(None)
    is_quarterly = times.dt.to_period("Q").nunique() <= _MAX_PERIOD_COUNT
    groups = rows.groupby(times.dt.to_period("Q" if is_quarterly else "Y"))
    return ((period.strftime("%Y Q%q" if is_quarterly else "%Y"), group) for period, group in groups)


def _build_performance_table(group_header: str, groups: Mapping[str, Performance]) -> pd.DataFrame:
    return build_table(
        {
            group_header: name,
            "Cases": f"{performance.case_count:,}",
            "Mean chance shown": format_percent(performance.mean_probability),
            "Had pCR": performance.observed.format_percent(),
            "AUC": performance.auc,
            "Coverage": performance.coverage.format_percent(),
            "Sets that settle pCR": performance.settled.format_percent(),
        }
        for name, performance in groups.items()
    )


def _build_drift_blocks(observations: Observations) -> list[Block]:
    blocks: list[Block] = [
        "Each model is tested for more or less pCR than predicted and for low coverage, in all cases and in each "
        f"subtype. If its odds are right to within a factor of {TOLERATED_ODDS_RATIO:g}, the chance that it ever "
        f"raises an alert is at most {FALSE_ALARM_RATE:.0%}, however often this report is opened."
    ]
    for model, tests in observations.drift_tests.items():
        state = "an alert was raised" if any(test.is_raised for test in tests) else "no alert"
        blocks += [f"Model {model}: {state}.", plot_drift(tests)]
    return blocks
