"""The controls that define the retention rule."""

from dataclasses import dataclass
from enum import StrEnum, auto

import streamlit as st

from core.application.evaluations import RetentionRule, Variant
from core.reports.table_models.evaluation_report import describe_certification, describe_full_referral
from dashboard.components import rule_panel

_SLIDER_KEY = "what-if"
_BUDGET_KEY = "what-if-budget"
_SEARCH_KEY = "what-if-search"


class RuleKind(StrEnum):
    PAPER = auto()
    GATED = auto()
    CERTIFIED = auto()


_LABELS = {RuleKind.PAPER: "The paper's rule", RuleKind.GATED: "With the gate", RuleKind.CERTIFIED: "Learn-then-Test"}


@dataclass(frozen=True)
class _BudgetSearch:
    variant_key: str
    rule: RetentionRule | None
    """None if no rule is within the budget."""


def render_rule_controls(variant: Variant) -> RetentionRule | None:
    """Return the selected rule, or None if `variant` does not store what the rule needs."""
    epsilon, tau = rule_panel.render_sliders(_SLIDER_KEY, variant)
    error_target = None
    with st.container(horizontal=True, vertical_alignment="bottom"):
        kind = st.segmented_control(
            "Who stays at stage 1",
            list(RuleKind),
            default=RuleKind.PAPER,
            format_func=_LABELS.__getitem__,
            required=True,
            key="what-if-rule",
            bind="query-params",
            persist_state="session",
            help="The gate keeps an answer only if such answers beat the commonest outcome in the training patients. "
            "Clinical results use it. "
            "Learn-then-Test bounds the error among kept patients, and ignores ε and τ.",
        )
        gate = kind == RuleKind.GATED
        is_available = {
            RuleKind.PAPER: True,
            RuleKind.GATED: variant.has_gate,
            RuleKind.CERTIFIED: variant.has_column("certified_error"),
        }[kind]
        if kind == RuleKind.CERTIFIED:
            percent = st.number_input(
                "Most wrong among kept (%)", 5, 60, 30, 5, key="what-if-target", bind="query-params", width=200
            )
            error_target = percent / 100
        elif is_available:
            with st.popover("Find a setting"):
                st.number_input("Most patients to refer (%)", 0, 100, 70, 5, key=_BUDGET_KEY)
                st.button("Find the most accurate", on_click=_search_within_budget, args=(variant, gate))
    if not is_available:
        st.info(
            f"“{_LABELS[kind]}” was not tested with these options. "
            "Choose another rule, or a model such as paper with split calibration and all inputs."
        )
        return None
    rule = RetentionRule(epsilon, tau, gate, error_target)
    _render_notices(variant, rule)
    return rule


def _search_within_budget(variant: Variant, gate: bool) -> None:
    rule = variant.find_rule_for_budget(st.session_state[_BUDGET_KEY] / 100, gate)
    st.session_state[_SEARCH_KEY] = _BudgetSearch(variant.cache_key, rule)
    if rule:
        rule_panel.set_sliders(_SLIDER_KEY, rule)


def _render_notices(variant: Variant, rule: RetentionRule) -> None:
    search: _BudgetSearch | None = st.session_state.get(_SEARCH_KEY)
    if rule.error_target:
        st.info(describe_certification(variant, rule.error_target))
    elif search == _BudgetSearch(variant.cache_key, rule):
        st.info(
            f"ε = {rule.epsilon:g} and τ = {rule.tau} were chosen on this data, so the accuracy shown is optimistic."
        )
    elif search and search.rule is None:
        del st.session_state[_SEARCH_KEY]
        st.info("No setting refers so few patients under this rule.")
    if rule.error_target is None and rule.tau and not variant.get_retained_mask(rule).any():
        st.info(describe_full_referral(variant, rule))
