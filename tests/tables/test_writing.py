import io

import openpyxl
import pandas as pd

from core.tables import build_template, recognize_header, write_csv, write_xlsx
from tests.support.table_files import get_values, read_table


def test_text_never_becomes_a_formula_and_reads_back_unchanged():
    identifiers = ["=1+1", "@a", "-2", "'=x", "{=1}", "007", "NA"]
    frame = pd.DataFrame({"patient_id": identifiers, "x": -1.5})
    assert not any(line[0] in "=+-@" for line in write_csv(frame).splitlines())
    assert get_values(read_table(write_csv(frame)), "patient_id") == identifiers
    sheet = openpyxl.load_workbook(io.BytesIO(write_xlsx(frame))).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [(text, "s") for text in identifiers]


def test_template_headers_are_recognized_as_themselves():
    headers = [cell.value for cell in openpyxl.load_workbook(io.BytesIO(build_template()))["Patients"][1]]
    assert {"patient_id", "er", "regimen", "outcome"} <= set(headers)
    assert list(map(recognize_header, headers)) == headers
