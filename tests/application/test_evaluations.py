from dataclasses import replace

import pytest

from core.application.context import Principal
from core.application.evaluations import ReferralReason, RetentionRule, replay_result, resolve_evaluation_directory
from core.application.prediction import load_table_model, predict_table
from core.system.errors import InputError
from tests.support.table_cohorts import build_synthetic_frame, table_of


def test_signed_in_user_is_confined_to_the_data_directory(context, tmp_path):
    signed_in_context = replace(context, principal=Principal("user@example.org"))
    inside = context.data_directory / "results"
    (context.data_directory / "link").symlink_to(tmp_path)

    assert resolve_evaluation_directory(signed_in_context, str(inside)) == inside
    for outside in (tmp_path, context.data_directory / "..", context.data_directory / "link"):
        assert resolve_evaluation_directory(context, str(outside)) == outside.resolve()
        with pytest.raises(InputError, match="inside its data folder"):
            resolve_evaluation_directory(signed_in_context, str(outside))


def test_replay_matches_predict_and_applies_the_gate_only_if_the_rule_has_it(context):
    table, model = table_of(build_synthetic_frame(60)), load_table_model(context, "routine")
    results = predict_table(context, table, model).results
    expected = [result.referral_reason for result in predict_table(context, table, model, epsilon=0.3, tau=3).results]
    assert ReferralReason.GATE in expected

    gated, ungated = (
        [replay_result(context, result, RetentionRule(0.3, 3, gate)).referral_reason for result in results]
        for gate in (True, False)
    )

    assert gated == expected
    assert ungated == [ReferralReason.RETAINED if reason is ReferralReason.GATE else reason for reason in expected]
