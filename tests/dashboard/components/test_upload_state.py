from dataclasses import replace

import pytest

from core.application.tables import AmbiguousInputError, ReadOptions
from core.system.errors import InputError
from dashboard.components.table_upload.state import Answers, UploadState


def load_file(state, context, text, name="table.csv"):
    state.add_files([(text.encode(), name)])
    return state.read_files(context)


def test_correction_keeps_mappings_but_not_the_unit(context):
    state = UploadState()
    load_file(state, context, "patient_id,Jahre,size\nA,50,2.5\n")
    state.apply_options(context, ReadOptions(column=(("Jahre", "age"),), size_unit="cm"))
    assert state.table.fields["tumour_size_mm"][0] == 25
    fields = load_file(state, context, "patient_id,Jahre,size\nA,51,25\n").table.fields
    assert (fields["age"][0], fields["tumour_size_mm"][0]) == (51, 25)


def test_file_with_other_headers_inherits_no_answer(context):
    state = UploadState()
    load_file(state, context, "patient_id,er\nA,-\n")
    state.apply_options(context, state.options.with_value("er", "-", "negative"))
    assert load_file(state, context, "patient_id,er,age\nB,-,50\n").table.fields["er"].isna().all()


def test_second_file_is_joined_and_row_source_is_unchanged(context):
    state = UploadState()
    first = load_file(state, context, "patient_id,age\nA,50\n")
    joined = load_file(state, context, "patient_id,cn\nA,N1\n", "nodes.csv")
    assert joined.table.fields[["age", "cn"]].iloc[0].tolist() == [50, 1]
    assert joined.row_source_digest == first.row_source_digest and joined.digest != first.digest


def test_invalid_meaning_is_rejected_and_a_valid_one_can_be_undone(context):
    state = UploadState()
    load_file(state, context, "patient_id,er\nA,-\n")
    with pytest.raises(InputError, match="purple"):
        state.apply_options(context, state.options.with_value("er", "-", "purple"))
    assert state.answers == Answers()
    state.apply_options(context, state.options.with_value("er", "-", "negative"))
    assert state.table.fields["er"][0] == "negative"
    state.undo_answer()
    assert state.read_files(context).table.fields["er"].isna().all()


def test_remapped_column_loses_the_meanings_of_its_values(context):
    state = UploadState()
    load_file(state, context, "patient_id,er,other\nA,-,90%\n")
    state.apply_options(context, state.options.with_value("er", "-", "negative"))
    assert state.find_role_holder("other", "er") == "er"
    state.map_column(context, "other", "er")
    assert state.table.fields["er"][0] == "positive"


def test_profile_extends_the_applied_one_and_never_overwrites_another(context):
    state = UploadState()
    load_file(state, context, "patient_id,er,Jahre\nA,-,50\n")
    state.map_column(context, "Jahre", "age")
    state.save_profile(context, "First")
    state.read_files(context)
    state.apply_options(context, state.options.with_value("er", "-", "negative"))
    state.save_profile(context, "Second")
    upload = state.read_files(context)
    assert upload.table.profile_names == ("Second",)
    assert upload.table.fields[["age", "er"]].iloc[0].tolist() == [50, "negative"]
    with pytest.raises(InputError, match="Another profile"):
        state.save_profile(context, "first")
    state.apply_answers(context, replace(state.answers, match_profiles=False))
    assert state.table.fields["age"].isna().all() and state.result.digest != upload.digest


def test_every_sample_table_is_readable_after_its_questions(context, shared_data):
    paths = [*(shared_data / "failing-inputs/tables").iterdir(), *(shared_data / "layouts").iterdir()]
    assert paths
    for path in paths:
        state = UploadState()
        state.add_files([(path.read_bytes(), path.name)])
        while isinstance(question := state.read_files(context), AmbiguousInputError):
            assert len(state.history) < 20, path.name
            state.apply_options(context, question.apply_answer(state.options, next(iter(question.choices))))
        assert len(set(state.table.row_numbers)) == len(state.table), path.name
