import json
from collections import Counter
from datetime import date

import pandas as pd
import pytest

from core.application.access import AuditAction, AuditFilter, list_audit_events
from core.application.cases import (
    create_board_list,
    delete_case,
    link_slide,
    list_board_lists,
    list_case_ids,
    unlink_slide,
)
from core.application.data.deletion import delete_patient_data, delete_stored_items
from core.application.data.inventory import Disposition, list_patient_items, list_stored_items
from core.clinical.text import format_sided_identifier
from core.jobs.storage import JobRequest, write_request
from core.mri.store import Confirmation, StudyStore, write_confirmation
from core.mri.study import Study
from core.slides.records import SlideRecord, write_record
from core.system.errors import InputError
from core.system.files import write_file_atomically
from tests.support.cases import import_table
from tests.support.commands import run_command
from tests.support.uploads import upload_files

LEFT_ID, RIGHT_ID = (format_sided_identifier("P1", side) for side in ("left", "right"))
SLIDE_IDS = {"both.svs": "a" * 32, "unlinked.svs": "b" * 32, "shared.svs": "c" * 32, "P10.svs": "d" * 32}
IN_PLACE_PATH = f"slides/{'e' * 32}"


@pytest.fixture(autouse=True)
def store_patients(context):
    root = context.data_directory
    import_table(context, "patient_id,laterality,age\nP1,left,50\nP1,right,50\nP10,left,60\n")
    create_board_list(context, "Board", date(2027, 1, 4), [LEFT_ID, RIGHT_ID, "P10"])
    for name, slide_id in SLIDE_IDS.items():
        write_file_atomically(root / "slides" / slide_id / "upload", "slide")
        write_record(root / "slides" / slide_id / "slide.json", SlideRecord(name))
    for case_id, names in {LEFT_ID: ["both", "unlinked"], RIGHT_ID: ["both", "shared"], "P10": ["shared"]}.items():
        for name in names:
            link_slide(context, case_id, SLIDE_IDS[f"{name}.svs"], caption="")
    unlink_slide(context, LEFT_ID, SLIDE_IDS["unlinked.svs"])
    write_request(root / IN_PLACE_PATH / "0.job", JobRequest("encode-slide", {"path": "/scans/p1_core.svs"}))
    store = StudyStore(root)
    for name, case_ids in {"own scan": [LEFT_ID, RIGHT_ID, "unsaved"], "shared scan": [LEFT_ID, "P10"]}.items():
        study_id = store.save_study(Study((), name), "")
        for case_id in case_ids:
            (directory := store.reserve_confirmation_directory(study_id)).mkdir()
            write_confirmation(directory, Confirmation(case_id, "baseline", {}, "author", ""), {})
    upload_files(context, {"P1 biopsy.svs": b"x"})
    for name, patient_id in {"with": LEFT_ID, "without": "P10"}.items():
        records = [{"fields": {"patient_id": patient_id}}]
        write_file_atomically(root / "training" / name / "patients.json", json.dumps(records))
        write_file_atomically(root / "models" / f".{name}.parts" / "cohort", patient_id)
        write_file_atomically(root / "evaluations" / f"{name}.csv", f"split,patient_id\n0,{patient_id}\n")
        pd.DataFrame({"patient_id": [patient_id]}).to_parquet(root / "evaluations" / f"{name}.parquet")


def test_patient_is_listed_and_deleted_with_both_tumours(context):
    expected_kept = {
        "shared scan": Disposition.KEPT_SHARED,
        "shared.svs": Disposition.KEPT_SHARED,
        "p1_core.svs": Disposition.KEPT_NAME_MATCH,
        "P1 biopsy.svs": Disposition.KEPT_NAME_MATCH,
        "with.csv": Disposition.KEPT_HAS_ROWS,
        "with.parquet": Disposition.KEPT_HAS_ROWS,
        "Board, 2027-01-04": Disposition.MEMBERSHIP_DELETED,
    }
    expected_deleted = dict.fromkeys(
        [LEFT_ID, RIGHT_ID, "own scan", "both.svs", "unlinked.svs", "with"], Disposition.DELETED
    )
    items = list_patient_items(context, "P1")
    assert {item.name: item.disposition for item in items} == expected_kept | expected_deleted

    assert delete_patient_data(context, RIGHT_ID) == items
    assert list_case_ids(context) == ["P10"] and list_board_lists(context)[0].case_count == 1
    remaining_names = {"shared scan", "shared.svs", "P10.svs", "p1_core.svs", "P1 biopsy.svs", "without"}
    assert {item.name for item in list_stored_items(context)} == remaining_names
    assert [path.name for path in context.data_directory.glob("models/.*")] == [".without.parts"]


def test_deleting_a_case_deletes_the_studies_that_no_other_case_has(context):
    for case_id, expected_names in ((LEFT_ID, {"own scan", "shared scan"}), (RIGHT_ID, {"shared scan"})):
        delete_case(context, case_id)
        assert {study.name for study in StudyStore(context.data_directory).list_studies()} == expected_names


def test_commands_list_and_delete_items_by_path(context):
    assert "Kept: another patient's case has it" in run_command("data", "list", "P1").stdout
    assert IN_PLACE_PATH in run_command("data", "list").stdout
    paths = [item.path for item in list_stored_items(context)]
    with pytest.raises(InputError, match="not a stored"):
        delete_stored_items(context, [paths[0], "cases.sqlite"])
    assert len(list_stored_items(context)) == len(paths)

    run_command("data", "delete", "--yes", *(f"--path={path}" for path in paths))
    assert not [path for path in paths if (context.data_directory / path).exists()]
    run_command("data", "delete", "--yes", "P10")
    assert sorted(list_case_ids(context)) == [LEFT_ID, RIGHT_ID]


def test_deleting_a_case_audits_its_files_and_removes_it_from_a_shared_study(context):
    delete_case(context, LEFT_ID)
    delete_case(context, RIGHT_ID)
    [study] = StudyStore(context.data_directory).list_studies()
    assert study.case_ids == ["P10"]
    events = list_audit_events(context, AuditFilter(action=AuditAction.DELETE))
    assert Counter(event.subject_type for event in events) == {"case": 2, "slide": 2, "mri-study": 1}


@pytest.mark.parametrize(
    "command", ["data list P1", "data delete P1", "audit list", "cases monitor --out a", "backup a"]
)
def test_mistyped_data_directory_is_refused_and_not_created(tmp_path, command):
    with pytest.raises(InputError, match="no data directory"):
        run_command(*command.split(), "--data-dir", tmp_path / "mistyped")
    assert not (tmp_path / "mistyped").exists()
