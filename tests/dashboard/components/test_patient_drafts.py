from dashboard.views.patient.drafts import DraftStore, PatientIdentity


def build_identity(source_digest, row_number, patient_id=None, file_name="table.csv"):
    return PatientIdentity(source_digest, row_number, "label", patient_id, file_name)


def test_draft_follows_its_row_through_a_remapping_and_its_identifier_to_a_corrected_file():
    store = DraftStore()
    draft = store.open_draft(build_identity("first", 2))
    remapped = build_identity("first", 2, "A")
    assert store.open_draft(remapped, store.find_draft(remapped)) is draft
    assert store.find_draft(build_identity("second", 5, "A")) is draft
    assert store.find_draft(build_identity("first", 3, "B")) is None


def test_same_row_of_another_file_is_only_a_predecessor():
    store = DraftStore()
    draft = store.open_draft(build_identity("first", 2, "A"))
    other = build_identity("second", 2, "B")
    assert store.find_draft(other) is None
    assert store.find_predecessor(other, {"B"}) is draft
    assert store.find_predecessor(other, {"A", "B"}) is None


def test_same_identifier_under_another_file_name_is_only_a_predecessor():
    store = DraftStore()
    draft = store.open_draft(build_identity("first", 2, "1"))
    other = build_identity("second", 7, "1", "other-site.csv")
    assert store.find_draft(other) is None
    assert store.find_predecessor(other, {"1"}) is draft


def test_declined_draft_is_not_offered_again():
    store = DraftStore()
    store.open_draft(build_identity("first", 2))
    blank = store.open_draft(build_identity("second", 2))
    assert store.find_predecessor(build_identity("third", 2), {None}) is blank
