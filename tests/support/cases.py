"""Synthetic patient tables, and helpers that save and read them as cases."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from core.application.cases import apply_import, get_case, list_cases, plan_import
from core.application.context import Principal
from core.sequential.inference.examples import build_example_patients
from core.tables import read_patients, write_csv

VERSION_1_DIRECTORY = Path(__file__).parents[1] / "cases" / "version_1"
# One patient for each CaseState but PROVISIONAL.
BASELINE_CSV = """patient_id,age,tumour_size_mm,ct,cn,er,pr,her2
007,52,38,2,1,,,
7,41,26,2,0,positive,negative,pending
Zoë-Ω-Ж,63,70,3,2,positive,positive,negative
=1+1,47,30,9,0,,,
"""
PATHOLOGY_CSV = """patient_id,er,pr,her2,grade
007,negative,negative,positive,3
7,,,negative,
unknown-1,negative,negative,negative,2
"""


def sign_in(context, name):
    return replace(context, principal=Principal(name))


def import_table(context, table, *, model_name=None, **options):
    """Import CSV text or a PatientTable, and return the plan. `options` go to `apply_import`."""
    plan = plan_import(
        context, read_patients(table.encode()) if isinstance(table, str) else table, model_name=model_name
    )
    apply_import(context, plan, **options)
    return plan


def get_latest_version(context, patient_id):
    return get_case(context, patient_id).latest_version


def get_states(context):
    return {row.patient_id: row.state for row in list_cases(context)}


def get_model_history(context, patient_id):
    return [version.result.model for version in get_case(context, patient_id).versions]


def build_radiomics_csv(first_row_cells, row_count=3):
    frame = build_radiomics_table(row_count).to_frame().astype(object)
    for header, cell in first_row_cells.items():
        frame.loc[0, header] = cell
    return write_csv(frame)


def build_radiomics_table(row_count, prefix="S"):
    """Repeat the examples' features under new identifiers and ages."""
    table = build_example_patients().take(np.arange(row_count) % 3)
    ages = np.random.default_rng(0).integers(30, 80, row_count).astype(float)
    fields = table.fields.assign(patient_id=[f"{prefix}{index:05d}" for index in range(row_count)], age=ages)
    return replace(table, fields=fields, row_numbers=list(range(2, row_count + 2)))
