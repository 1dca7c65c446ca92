"""Use cases for saved cases. Every read or change of a case by a view or a command goes through one of them."""

from core.application.cases.backups import back_up_cases, restore_cases
from core.application.cases.board_lists import (
    create_board_list,
    delete_board_list,
    find_board_list,
    list_board_lists,
    update_board_list,
)
from core.application.cases.editing import delete_case, edit_case, preview_rescoring
from core.application.cases.imports import ImportResult, apply_import, plan_import
from core.application.cases.outcomes import get_outcome_entries, record_outcome
from core.application.cases.queries import (
    count_cases_by_state,
    get_case,
    get_worklist_revision,
    list_case_ids,
    list_cases,
)
from core.application.cases.reports import (
    ReportFormat,
    SpreadsheetFormat,
    build_report,
    build_unsaved_case,
    export_report,
    export_worklist,
    get_report_cases,
)
from core.application.cases.rescoring import OutdatedConfigs, apply_rescoring, find_outdated_configs, plan_rescoring
from core.application.cases.site_settings import (
    get_site_settings,
    load_site_model,
    set_site_model,
    update_site_settings,
)
from core.application.cases.slide_links import (
    get_case_ids_by_slide,
    link_slide,
    unlink_slide,
)
from core.cases import (
    EPSILON_RANGE,
    INPUT_AVAILABILITIES,
    MAX_REPORT_CASES,
    TAU_CHOICES,
    Case,
    CaseState,
    CaseVersion,
    Change,
    ChangeKind,
    ConflictError,
    LinkedSlide,
    Setting,
    SiteSettings,
    format_local_time,
)
from core.cases.bulk.rescoring import RescoringPlan
from core.cases.imports.plan import ImportPlan, PlannedRow, is_follow_up_table
from core.cases.worklist.board_lists import MAX_BOARD_NAME_LENGTH
from core.cases.worklist.entities import (
    ALL_CASES,
    NEWEST_FIRST,
    BoardList,
    CaseFilter,
    CaseOrder,
    OutcomeFilter,
    SortColumn,
    WorklistRevision,
    WorklistRow,
)
from core.cases.worklist.queries import MAX_SELECTED_CASES
from core.sequential import Explanation, PatientResult

__all__ = [
    "ALL_CASES",
    "EPSILON_RANGE",
    "INPUT_AVAILABILITIES",
    "MAX_BOARD_NAME_LENGTH",
    "MAX_REPORT_CASES",
    "MAX_SELECTED_CASES",
    "NEWEST_FIRST",
    "TAU_CHOICES",
    "BoardList",
    "Case",
    "CaseFilter",
    "CaseOrder",
    "CaseState",
    "CaseVersion",
    "Change",
    "ChangeKind",
    "ConflictError",
    "Explanation",
    "ImportPlan",
    "ImportResult",
    "LinkedSlide",
    "OutcomeFilter",
    "OutdatedConfigs",
    "PatientResult",
    "PlannedRow",
    "ReportFormat",
    "RescoringPlan",
    "Setting",
    "SiteSettings",
    "SortColumn",
    "SpreadsheetFormat",
    "WorklistRevision",
    "WorklistRow",
    "apply_import",
    "apply_rescoring",
    "back_up_cases",
    "build_report",
    "build_unsaved_case",
    "count_cases_by_state",
    "create_board_list",
    "delete_board_list",
    "delete_case",
    "edit_case",
    "export_report",
    "export_worklist",
    "find_board_list",
    "find_outdated_configs",
    "format_local_time",
    "get_case",
    "get_case_ids_by_slide",
    "get_outcome_entries",
    "get_report_cases",
    "get_site_settings",
    "get_worklist_revision",
    "is_follow_up_table",
    "link_slide",
    "list_board_lists",
    "list_case_ids",
    "list_cases",
    "load_site_model",
    "plan_import",
    "plan_rescoring",
    "preview_rescoring",
    "record_outcome",
    "restore_cases",
    "set_site_model",
    "unlink_slide",
    "update_board_list",
    "update_site_settings",
]
