import numpy as np
import pytest

from core.application.cases import (
    CaseFilter,
    ImportResult,
    apply_import,
    count_cases_by_state,
    edit_case,
    get_case,
    get_worklist_revision,
    list_cases,
    plan_import,
)
from core.application.context import create_context
from core.cases.entities import CaseState
from core.cases.imports.plan import RowAction, SkippedRow, SkipReason
from core.cases.repository import ConflictError
from core.reports.patient.wording import describe_changes
from core.reports.worklist.import_wording import describe_skipped_row
from core.sequential import explain, load_model, predict
from core.sequential.inference.examples import build_example_patients
from core.system.errors import InputError
from core.tables import read_patients
from tests.support.cases import (
    BASELINE_CSV,
    PATHOLOGY_CSV,
    VERSION_1_DIRECTORY,
    build_radiomics_csv,
    build_radiomics_table,
    get_latest_version,
    get_model_history,
    get_states,
    import_table,
    sign_in,
)

FEATURE_NAME = "Energy_Tumor"


def get_skip_reasons(plan):
    return [row.reason for row in plan.skipped_rows]


def test_import_creates_searchable_worklist(context, baseline_cases):
    assert get_states(context) == {
        "007": CaseState.AWAITING_BIOPSY,
        "7": CaseState.ISH_PENDING,
        "Zoë-Ω-Ж": CaseState.COMPLETE,
        "=1+1": CaseState.BLOCKED,
    }
    [blocked_row] = list_cases(context, CaseFilter(state=CaseState.BLOCKED))
    assert "Row 5, column ct" in blocked_row.result.problems[0]
    assert [row.patient_id for row in list_cases(context, CaseFilter(search="zoe-ω-ж"))] == ["Zoë-Ω-Ж"]
    assert list_cases(context, CaseFilter(search="%")) == list_cases(context, CaseFilter(search="' OR 1=1 --")) == []
    assert sum(count_cases_by_state(context, CaseFilter(search="7")).values()) == 2


def test_saved_result_equals_predict(context):
    table = build_radiomics_table(3)
    table.features.iloc[1, 5] = np.nan
    import_table(context, table)
    for row_index, result in enumerate(predict(table)):
        version = get_latest_version(context, result.patient_id)
        assert (version.result, version.record) == (result, table.to_record(row_index))
        expected = explain(table.take([row_index]), load_model("radiomics"), result)
        assert [contribution.amount for contribution in version.explanation.contributions] == pytest.approx(
            [contribution.amount for contribution in expected.contributions]
        )
    assert import_table(context, table).unchanged_count == 3


def test_cases_and_models_are_stored_in_the_context_directory(data_directory, tmp_path):
    context = create_context(tmp_path / "other")
    import_table(context, BASELINE_CSV, model_name=str(VERSION_1_DIRECTORY / "models" / "synthetic"))
    import_table(context, PATHOLOGY_CSV)
    assert get_model_history(context, "007") == ["synthetic", "synthetic"]
    assert not any(data_directory.iterdir())


def test_pathology_table_updates_only_existing_cases(context, baseline_cases):
    plan = import_table(sign_in(context, "ben"), PATHOLOGY_CSV)
    assert [row.action for row in plan.planned_rows] == [RowAction.ADD_VALUES] * 2
    assert plan.skipped_rows == [SkippedRow(4, "unknown-1", SkipReason.UNKNOWN_CASE)]
    assert get_states(context)["007"] is get_states(context)["7"] is CaseState.COMPLETE
    version = get_latest_version(context, "7")
    assert (version.author, version.is_correction, version.record["fields"]["subtype"]) == ("ben", False, "HR+/HER2-")
    assert version.result == predict(version.patient)[0]


def test_import_is_idempotent_after_later_results(context, baseline_cases):
    import_table(context, PATHOLOGY_CSV)
    revision = get_worklist_revision(context)
    assert import_table(context, BASELINE_CSV).unchanged_count == 4
    assert import_table(context, PATHOLOGY_CSV).unchanged_count == 2
    assert get_worklist_revision(context) == revision


def test_correction_requires_reason(context, baseline_cases):
    plan = plan_import(context, read_patients(BASELINE_CSV.replace("007,52", "007,25").encode()))
    assert [row.patient_id for row in plan.corrections] == ["007"]
    assert apply_import(context, plan) == ImportResult(0, withheld_correction_count=1, withheld_model_change_count=0)
    assert get_latest_version(context, "007").record["fields"]["age"] == 52
    apply_import(context, plan, reason="digits swapped")
    version = get_latest_version(context, "007")
    assert (version.record["fields"]["age"], version.reason) == (25, "digits swapped")


def test_changes_omit_fields_that_only_summarize_others(context, baseline_cases):
    [row] = import_table(context, "patient_id,cn,er\n7,2,negative\n").corrections
    assert describe_changes(row.changes) == "cN: 0 → 2; ER: positive → negative"


def test_corrected_cell_unblocks_case_and_invalid_cell_is_rejected(context, baseline_cases):
    plan = import_table(context, BASELINE_CSV.replace("30,9", "30,2").replace("38,2,1", "38,8,1"))
    assert get_states(context)["=1+1"] is get_states(context)["007"] is CaseState.AWAITING_BIOPSY
    assert [(row.patient_id, row.reason) for row in plan.rejected_rows] == [("007", SkipReason.UNREADABLE_CELL)]


def test_new_grade_supersedes_saved_components(context, baseline_cases):
    import_table(context, "patient_id,tubule,nuclear,mitotic\n007,3,3,3\n")
    import_table(context, "patient_id,grade\n007,1\n", reason="second reading")
    assert get_latest_version(context, "007").record["fields"]["grade"] == 1


def test_blank_cell_clears_problem_but_absent_column_does_not(context, baseline_cases):
    import_table(context, "patient_id,er\n=1+1,positive\n")
    assert import_table(context, BASELINE_CSV.replace("30,9", "30,8")).unchanged_count == 4
    assert get_states(context)["=1+1"] is CaseState.BLOCKED
    [row] = import_table(context, BASELINE_CSV.replace("30,9", "30,")).planned_rows
    assert (row.action, describe_changes(row.changes)) == (RowAction.ADD_VALUES, "cT: unreadable → unknown")
    assert get_states(context)["=1+1"] is CaseState.PROVISIONAL


@pytest.mark.parametrize("header", [FEATURE_NAME, "TumorMajorAxisLength_mm", "er_percent"])
def test_blank_cell_clears_problem_in_feature_or_source_column(context, header):
    import_table(context, build_radiomics_csv({header: "12,3x"}))
    import_table(context, "patient_id,pr\nS00000,negative\n")
    assert import_table(context, build_radiomics_csv({header: "12,3x"})).unchanged_count == 3
    assert get_states(context)["S00000"] is CaseState.BLOCKED
    import_table(context, build_radiomics_csv({header: ""}))
    assert get_states(context)["S00000"] is CaseState.PROVISIONAL


@pytest.mark.parametrize("initial_csv", ["patient_id,ct\nS00000,4\n", None], ids=["clinical", "radiomics"])
@pytest.mark.parametrize(("cell_count", "row_count"), [(1, 3), (200, 3), (1, 1)])
def test_unreadable_feature_rejects_update(context, initial_csv, cell_count, row_count):
    feature_names = load_model("radiomics").feature_names[-cell_count:]
    import_table(context, initial_csv or build_radiomics_table(1))
    csv_text = build_radiomics_csv(dict.fromkeys(feature_names, "12,3x"), row_count)
    [row] = import_table(context, csv_text, reason="scan", allow_model_change=True).rejected_rows
    message = describe_skipped_row(row)
    assert any(name in message for name in feature_names) and message.endswith("Case S00000 stays as it was.")
    assert len(get_case(context, "S00000").versions) == 1


def test_case_with_blank_radiomics_moves_to_their_model_when_they_arrive(context):
    table = build_radiomics_table(3)
    frame = table.to_frame()
    frame.loc[:1, table.features.columns] = None
    import_table(context, frame.to_csv(index=False))
    assert get_case(context, "S00000").latest_version.result.model == "routine"
    import_table(context, build_radiomics_table(1), reason="scan", allow_model_change=True)
    assert get_case(context, "S00000").latest_version.result.model == "radiomics"


def test_unreadable_feature_is_ignored_if_model_does_not_use_it(context):
    import_table(context, build_radiomics_table(1), model_name="routine")
    plan = import_table(context, build_radiomics_csv({FEATURE_NAME: "12,3x", "er": "positive", "extra": 1}))
    assert not plan.rejected_rows
    version = get_latest_version(context, "S00000")
    assert (version.state, version.result.model) == (CaseState.PROVISIONAL, "routine")


def test_state_depends_only_on_fields_that_model_uses(context):
    import_table(
        context, "patient_id,age,menopause,histology,her2\nA,50,maybe,,\nB,50,,ductal,\nC,50,,ductal,pending\n"
    )
    assert get_latest_version(context, "B").record["fields"]["histology"]
    assert get_states(context) == {"A": "awaiting_biopsy", "B": "awaiting_biopsy", "C": "ish_pending"}


def test_row_with_extra_cells_is_rejected(context):
    [row] = import_table(context, "patient_id,age,ct\nA,50,2\nB,50,2,1\nC,60,3\n").skipped_rows
    assert row.reason is SkipReason.UNREADABLE_ROW and "more cells" in row.detail
    assert get_states(context).keys() == {"A", "C"}


def test_added_radiomics_change_model_only_with_consent(context):
    import_table(context, "patient_id,ct\nS00000,4\n")
    [row] = import_table(context, build_radiomics_table(1)).model_changes
    assert row.model_change.old_value.startswith("routine ") and row.model_change.new_value.startswith("radiomics ")
    assert get_model_history(context, "S00000") == ["routine"]
    import_table(context, build_radiomics_table(1), allow_model_change=True)
    assert get_model_history(context, "S00000") == ["routine", "radiomics"]


def test_model_name_applies_to_new_cases_only(context):
    import_table(context, build_radiomics_table(1))
    plan = import_table(context, "patient_id,cm,er\nS00000,0,positive\nB,0,\n", model_name="routine")
    assert not plan.model_changes
    assert get_model_history(context, "S00000") == ["radiomics", "radiomics"]
    assert get_model_history(context, "B") == ["routine"]


def test_duplicate_blank_long_and_example_identifiers_are_rejected(context):
    plan = import_table(context, f"patient_id,age\nA,50\nA,60\n,70\n{'W' * 101},40\n")
    assert len(plan.rejected_rows) == 4 and get_skip_reasons(plan)[-1] is SkipReason.IDENTIFIER_LENGTH
    assert get_skip_reasons(import_table(context, build_example_patients())) == [SkipReason.EXAMPLE_IDENTIFIER] * 3
    with pytest.raises(InputError, match="identifiers"):
        import_table(context, "age,ct\n50,2\n")
    assert list_cases(context) == []


def test_case_saved_after_planning_is_not_overwritten(context, baseline_cases):
    plan = plan_import(context, read_patients(PATHOLOGY_CSV.encode()))
    edit_case(sign_in(context, "ben"), get_latest_version(context, "7"), {"her2": "positive"})
    with pytest.raises(ConflictError, match="saved by ben"):
        apply_import(context, plan)
    assert get_latest_version(context, "7").record["fields"]["her2"] == "positive"
    assert len(get_case(context, "007").versions) == 1
