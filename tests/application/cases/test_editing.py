import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from core.application.cases import (
    delete_case,
    edit_case,
    get_case,
    get_site_settings,
    preview_rescoring,
    update_site_settings,
)
from core.cases.entities import Setting
from core.cases.repository import ConflictError
from core.reports.patient.wording import describe_changes
from core.system.directories import SHIPPED_MODELS_DIRECTORY
from core.system.errors import InputError
from tests.support.cases import get_latest_version, import_table, sign_in

pytestmark = pytest.mark.usefixtures("baseline_cases")


def test_correction_records_author_reason_and_values(context):
    first_version = get_latest_version(context, "007")
    with pytest.raises(InputError, match="reason"):
        edit_case(context, first_version, {"ct": 4}, reason=" ")
    edit_case(sign_in(context, "ben"), first_version, {"ct": 4, "age": None}, reason="restaged")

    case = get_case(context, "007")
    version = case.latest_version
    assert case.versions[0] == first_version and case.is_amended
    assert (version.author, version.reason) == ("ben", "restaged")
    assert version.saved_at > first_version.saved_at
    assert describe_changes(version.changes) == "Age: 52 → unknown; cT: 2 → 4"
    assert version.result.stage1.p_values != first_version.result.stage1.p_values


def test_concurrent_edits_save_one_and_raise_conflict_for_the_rest(context):
    base_version = get_latest_version(context, "007")

    def edit_age(age):
        try:
            edit_case(sign_in(context, f"user {age}"), base_version, {"age": age}, reason="checked")
        except ConflictError as error:
            return str(error)

    with ThreadPoolExecutor(8) as executor:
        errors = list(executor.map(edit_age, range(60, 68)))
    saved_age = 60 + errors.index(None)
    assert sum(f"saved by user {saved_age}" in str(error) for error in errors) == 7
    assert [version.record["fields"]["age"] for version in get_case(context, "007").versions] == [52, saved_age]


def test_edit_of_deleted_or_recreated_case_raises_conflict(context):
    base_version = get_latest_version(context, "007")
    delete_case(context, "007")
    with pytest.raises(ConflictError, match="deleted"):
        edit_case(context, base_version, {"er": "positive"})
    import_table(context, "patient_id,age\n007,33\n")
    with pytest.raises(ConflictError):
        edit_case(context, base_version, {"er": "positive"})


def test_saved_result_is_unaffected_by_model_and_settings_changes(context):
    model_directory = context.models.local_directory / "site"
    shutil.copytree(SHIPPED_MODELS_DIRECTORY / "routine", model_directory)
    import_table(context, "patient_id,age,ct\nA,50,2\n", model_name="site")
    first_version = get_latest_version(context, "A")
    assert not preview_rescoring(context, first_version)

    shutil.copytree(SHIPPED_MODELS_DIRECTORY / "radiomics", model_directory, dirs_exist_ok=True)
    assert preview_rescoring(context, first_version).keys() == {Setting.MODEL}
    shutil.rmtree(model_directory)
    update_site_settings(context, epsilon=0.2, tau=2)
    assert get_latest_version(context, "A") == first_version

    with pytest.raises(InputError, match=r"change of model.*site .* → routine"):
        edit_case(context, first_version, {"er": "positive"})
    edit_case(context, first_version, {}, allow_model_change=True)
    version = get_latest_version(context, "A")
    assert (version.result.epsilon, version.result.tau, version.is_correction) == (0.2, 2, False)
    assert {change.name for change in version.changes} == {"model", "epsilon", "tau"}


@pytest.mark.parametrize(("epsilon", "tau", "message"), [(0.6, 1, "epsilon .* got 0.6"), (0.2, 3, "tau .* got 3")])
def test_site_settings_out_of_range_are_rejected(context, epsilon, tau, message):
    with pytest.raises(InputError, match=message):
        update_site_settings(context, epsilon=epsilon, tau=tau)
    assert not get_site_settings(context).saved_at
