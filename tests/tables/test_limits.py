import gzip
import io
import subprocess
import sys
import zipfile

import pytest
import xlsxwriter

from core.system.errors import InputError
from core.tables.formats import limits, workbook, xlsx_parts
from tests.support.table_files import build_workbook, read_table

MEMORY_LIMIT_BYTES = 400_000_000
READ_WITH_MEMORY_LIMIT = f"""
import re, resource, sys
from core.system.errors import InputError
from core.tables import read_patients

read_patients(b"id,x\\n" + b"A,1.5\\n" * 99)
used_bytes = int(re.search(r"VmSize:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
resource.setrlimit(resource.RLIMIT_AS, (used_bytes + {MEMORY_LIMIT_BYTES},) * 2)
for path in sys.argv[1:]:
    try:
        print("read", len(read_patients(path)))
    except InputError as error:
        print(error)
"""


def build_workbook_with_distant_cell():
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "patient_id")
        sheet.write("XFD1048576", 1)
    return buffer.getvalue()


def build_oversized_workbook():
    buffer = io.BytesIO()
    archive = zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("xl/workbook.xml", "w") as part:
        for _ in range(limits.MAX_UNPACKED_BYTES // 10**7 + 1):
            part.write(b" " * 10**7)
    return buffer.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory through Linux's address-space limit")
def test_oversized_files_are_rejected_within_a_memory_limit(tmp_path):
    header = b"id," + b",".join(b"f%d" % column for column in range(9_999)) + b"\n"
    files = {
        "200,000,000 bytes": b"",
        "200,000 rows": b"id,x\n" + b"A,1\n" * (limits.MAX_ROWS + 1),
        "16,384 columns": b"x," * limits.MAX_COLUMNS + b"x\n1\n",
        "characters in one row": b"x" * 20_000_000,
        "20,000,000 cells": header + (b"A" + b",1" * 9_999 + b"\n") * (limits.MAX_CELLS // 10_000 + 1),
        "last filled row and column": build_workbook_with_distant_cell(),
        "400,000,000 bytes when unpacked": build_oversized_workbook(),
        "200,000,000 bytes when unpacked": gzip.compress(b"x" * 10**7) * 21,
    }
    paths = [tmp_path / str(number) for number in range(len(files))]
    for path, content in zip(paths, files.values(), strict=True):
        path.write_bytes(content)
    with paths[0].open("wb") as sparse:
        sparse.truncate(limits.MAX_BYTES + 1)
    process = subprocess.run([sys.executable, "-c", READ_WITH_MEMORY_LIMIT, *paths], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    for limit, message in zip(files, process.stdout.splitlines(), strict=True):
        assert limit in message


def test_sheet_span_is_checked_after_parsing(monkeypatch):
    """An .xls file has no XML that could be measured first."""
    monkeypatch.setattr(workbook, "check_unpacked_size", lambda archive: None)
    monkeypatch.setattr(xlsx_parts, "MAX_WORKBOOK_CELLS", 5)
    with pytest.raises(InputError, match="last filled row and column"):
        read_table(build_workbook(Sheet=[["id", "age"], ["A", 40], ["B", 50]]))
