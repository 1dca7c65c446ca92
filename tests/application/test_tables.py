from dataclasses import fields

import pytest

from core.application.tables import delete_profile, get_profile, list_profiles, read_tables, save_profile
from core.system.errors import InputError
from core.tables.options import AmbiguousInputError, ReadOptions
from tests.support.table_files import build_workbook, get_values

EXPORT_CSV = "Nummer,ER\nMüller,1\nB,2\n"
EXPORT_OPTIONS = ReadOptions(
    column=(("Nummer", "patient_id"),), value=(("ER", "1", "negative"), ("ER", "2", "positive")), encoding="cp1252"
)


@pytest.fixture
def profile(context):
    return save_profile(context, "Site export", [EXPORT_CSV.encode("cp1252")], EXPORT_OPTIONS)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_profile_applies_to_the_same_headers_in_any_order(context, profile, encoding):
    table = read_tables(context, ["er,NUMMER\n1,Jörg\n".encode(encoding)])
    assert (get_values(table, "patient_id"), get_values(table, "er")) == (["Jörg"], ["negative"])
    assert table.profile_names == ("Site export",)


def test_profile_applies_to_other_headers_only_by_name(context, profile):
    content = b"id,ER,age\nA,2,50\n"
    with pytest.raises(AmbiguousInputError):
        read_tables(context, [content])
    assert get_values(read_tables(context, [content], profile_name="site export"), "er") == ["positive"]


def test_profile_does_not_reach_a_joined_table(context, profile):
    table = read_tables(context, [b"Nummer,ER\nA,\n", b"id,ER,age\nA,1,50\n"])
    assert get_values(table, "er") == ["positive"]


def test_options_take_precedence_and_matching_can_be_disabled(context, profile):
    content = b"Nummer,ER\nA,2\n"
    assert get_values(read_tables(context, [content], ReadOptions().with_value("er", "2", "5%")), "er_percent") == [5]
    with pytest.raises(AmbiguousInputError):
        read_tables(context, [content], match_profiles=False)


def test_profile_stores_every_option_and_answers_the_sheet_question(context):
    content = build_workbook(Old=[["id", "age"], ["A", 40]], New=[["id", "age", "er"], ["B", 50, 0]])
    options = ReadOptions(
        sheet=("New",),
        column=(("id", "patient_id"),),
        value=(("er", "9", "unknown"),),
        missing=("99",),
        encoding="cp1252",
        her2_numbers="score",
        receptor_numbers="percent",
        size_unit="cm",
        decimal="point",
        drug_columns="add",
        outcome_order="1,0",
        id_prefix="X",
    )
    assert all(getattr(options, field.name) for field in fields(options))
    save_profile(context, "sheets", [content], options)
    assert get_profile(context, "sheets").options == options
    assert get_values(read_tables(context, [content]), "age") == [50]


def test_saving_again_keeps_earlier_answers_and_deleting_removes_them(context, profile):
    save_profile(context, profile.name, [b"Nummer,ER\nA,9\n"], ReadOptions(missing=("9",)))
    [saved] = list_profiles(context)
    assert (saved.options.value, saved.options.missing) == (EXPORT_OPTIONS.value, ("9",))
    delete_profile(context, profile.name)
    assert list_profiles(context) == []


@pytest.mark.parametrize("name", ["../outside", "", ".hidden", "a/b"])
def test_invalid_profile_name_is_rejected(context, name):
    with pytest.raises(InputError, match="profile's name"):
        save_profile(context, name, [b"id\nA\n"], ReadOptions(missing=("9",)))


def test_damaged_profile_is_named(context, profile):
    next((context.data_directory / "profiles").iterdir()).write_text("{")
    with pytest.raises(InputError, match="site export is damaged"):
        read_tables(context, [b"id,age\nA,50\n"])
