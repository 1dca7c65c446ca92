import io

import pandas as pd
import pytest
from playwright.sync_api import expect

from core.application.evaluations import get_shipped_evaluation_directory
from core.application.training import RunSettings, evaluate_recipe
from core.reports.table_models.on_treatment import describe_scan_results
from core.sequential import load_model
from core.sequential.evaluation.results import load_evaluation
from core.sequential.evaluation.variant import RetentionRule
from core.sequential.model.recipes import TrainingConfig
from tests.support.browser import (
    click_button,
    download_file,
    fill_field,
    navigate_to,
    open_view,
    select_option,
    wait_until_idle,
)
from tests.support.table_cohorts import build_cohort, build_synthetic_frame


def load_shipped_evaluation(model_name):
    return load_evaluation(get_shipped_evaluation_directory(model_name))


def expect_metric(page, label, value):
    metric = page.get_by_test_id("stMetric").filter(has_text=label)
    expect(metric.get_by_test_id("stMetricValue")).to_have_text(value)


def expect_referral_rate(page, variant, rule):
    expect_metric(page, "Referred for biopsy", f"{1 - variant.get_retained_mask(rule).mean():.0%}")


@pytest.mark.extended
def test_what_if_replays_the_left_out_cohorts_and_then_the_paper(page, server):
    rows = load_shipped_evaluation("routine").get_variant().rows
    open_view(page, server, "what_if?what-if-epsilon=0.25")
    is_settled = (rows["stage2_p_pcr"] > 0.25) != (rows["stage2_p_residual"] > 0.25)
    expect_metric(page, "Stage 2 settled", f"{is_settled.mean():.0%}")
    expect(page.get_by_text("Everyone is referred")).to_be_visible()
    expect(page.get_by_text("95% interval 99.9% to 100.0%")).to_have_count(2)
    page.get_by_role("tab", name="By group").click()
    expect(page.get_by_role("figure").filter(has_text="I-SPY 2")).to_have_count(1)
    page.get_by_role("tab", name="Stage 3").click()
    expect(page.get_by_role("columnheader", name="Coverage at ε = 0.25")).to_be_visible()
    page.get_by_role("tab", name="Referral").click()
    expect(page.locator(".js-plotly-plot")).to_have_count(4)

    evaluation = load_shipped_evaluation("paper")
    variant = evaluation.get_variant()
    open_view(page, server, "what_if?what-if-results=paper")
    expect_referral_rate(page, variant, RetentionRule())
    page.get_by_role("slider").nth(1).press("ArrowRight")
    expect_referral_rate(page, variant, RetentionRule(tau=2))
    page.get_by_text("With the gate").click()
    expect_referral_rate(page, variant, RetentionRule(tau=2, gate=True))
    wait_until_idle(page)
    rows = pd.read_csv(io.BytesIO(download_file(page, "Results as CSV")))
    assert rows["kept"].tolist() == variant.get_retained_mask(RetentionRule(tau=2, gate=True)).tolist()

    page.get_by_text("The paper's rule", exact=True).click()
    expect_referral_rate(page, variant, RetentionRule(tau=2))
    wait_until_idle(page)
    click_button(page, "Find a setting", wait=False)
    click_button(page, "Find the most accurate", wait=False)
    expect(page.get_by_text("were chosen on this data")).to_be_visible()
    budget_rule = variant.find_rule_for_budget(0.7, gate=False)
    expect_referral_rate(page, variant, budget_rule)
    page.keyboard.press("Escape")
    select_option(page, "Learner", "forest")
    expect_referral_rate(page, evaluation.get_variant(learner="forest"), budget_rule)
    expect(page.get_by_text("were chosen on this data")).to_have_count(0)

    page.reload()
    expect_referral_rate(page, evaluation.get_variant(learner="forest"), budget_rule)
    navigate_to(page, "Patient")
    navigate_to(page, "What if")
    expect_referral_rate(page, evaluation.get_variant(learner="forest"), budget_rule)

    page.get_by_text("Learn-then-Test", exact=True).click()
    select_option(page, "Calibration", "ordinal")
    expect(page.get_by_text("“Learn-then-Test” was not tested with these options")).to_be_visible()
    expect(page.get_by_test_id("stMetricValue")).to_have_count(0)
    select_option(page, "Calibration", "split")
    fill_field(page, "Most wrong among kept (%)", 5)
    expect(page.get_by_text("This cohort is too small")).to_be_visible()
    server.assert_no_errors_logged()


def test_what_if_opens_an_evaluation_directory(page, server, context, tmp_path):
    frame = build_synthetic_frame(120).replace({"outcome": {"early": "residual", "advanced": "residual"}})
    settings = RunSettings(TrainingConfig(recipe="routine"), split_count=1)
    evaluation, _ = evaluate_recipe(context, build_cohort(frame, "routine"), tmp_path, settings)
    open_view(page, server, "what_if?what-if-tau=3")  # Above the class count of this evaluation.
    select_option(page, "Recipe or model", "A folder from evaluate…")
    fill_field(page, "Folder on this machine", tmp_path / "parts")
    expect(page.get_by_role("alert")).to_contain_text("holds no finished evaluation")
    fill_field(page, "Folder on this machine", tmp_path)
    expect_referral_rate(page, evaluation.get_variant(), RetentionRule())
    assert tmp_path.name not in page.url
    server.assert_no_errors_logged()


def test_visitor_goes_from_home_through_the_tour_to_the_model_card(page, server):
    page.goto(server.url)
    auc = load_shipped_evaluation("routine").get_variant().estimate_auc(2)
    expect(page.get_by_test_id("stMain")).to_contain_text(f"AUC, with the biopsy{auc.value:.2f}")
    expect(page.get_by_role("figure").filter(has_text="I-SPY 2")).to_have_count(2)
    expect(page.get_by_text(describe_scan_results(load_model("routine").stage3))).to_be_visible()
    click_button(page, "Take the five-minute tour")
    # Each step's introduction describes its result in fixed text, so the results must not drift from it.
    for expected_texts in (
        ["Probability of pCR before the biopsy", "could move the probability"],
        ["Biopsy referral.", "cannot separate pCR and residual disease"],
        ["Prediction set: residual disease"],
        ["Planned regimen", "Combination chemotherapy with immunotherapy", "cannot separate"],
        ["Probability of pCR with the mid-treatment scan", "Tumour size over time"],
        ["Synthetic scan", "Longest diameter"],
    ):
        for text in expected_texts:
            expect(page.get_by_test_id("stMain")).to_contain_text(text)
        expect(page.get_by_test_id("stMain")).not_to_contain_text("ruled out")
        click_button(page, "Next")
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
    click_button(page, "Next")
    expect(page.get_by_text("Highest tiles")).to_be_visible()
    expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)
    click_button(page, "Next")
    assert download_file(page, "PDF report").startswith(b"%PDF")

    page.get_by_text("Read the model's limits").click()
    expect(page.get_by_role("cell", name="Research only")).to_be_visible()
    expect(page.get_by_text(f"the AUC for pCR was {auc}")).to_be_visible()
    expect(page.get_by_role("figure").filter(has_text="I-SPY 2")).to_have_count(2)
    select_option(page, "Model", "paper")
    expect(page.get_by_text("patients of one hospital")).to_be_visible()
    server.assert_no_errors_logged()
