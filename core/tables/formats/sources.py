"""Opens a file, its bytes or a DataFrame as raw tables."""

import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from core.system.errors import InputError
from core.tables.formats.delimited import read_delimited
from core.tables.formats.limits import MAX_BYTES, check_limit
from core.tables.formats.raw_table import SAMPLE_ROW_COUNT, Block, RawTable, Row
from core.tables.formats.workbook import WORKBOOK_SIGNATURES, read_workbook
from core.tables.options import ReadOptions
from core.tables.parsers.cells import Origin, format_cell, to_cell

type Source = Path | str | bytes

_GZIP_SIGNATURE = b"\x1f\x8b"
_FIRST_ROW_NUMBER = 2


@contextmanager
def open_tables(source: Source, options: ReadOptions) -> Iterator[list[RawTable]]:
    """One table, or one for each of `options.sheet`. The content decides the format: many an .xls file is text."""
    with ExitStack() as stack:
        try:
            file: IO[bytes]
            file = io.BytesIO(source) if isinstance(source, bytes) else stack.enter_context(Path(source).open("rb"))
            if not file.seekable():
                file = io.BytesIO(file.read(MAX_BYTES + 1))
            check_limit(MAX_BYTES, file.seek(0, io.SEEK_END), "bytes")
            file.seek(0)
            signature = file.read(4)
            file.seek(0)
            if signature.startswith(_GZIP_SIGNATURE):
                content = gzip.GzipFile(fileobj=file).read(MAX_BYTES + 1)
                check_limit(MAX_BYTES, len(content), "bytes when unpacked")
                file = io.BytesIO(content)
            if signature in WORKBOOK_SIGNATURES:
                yield read_workbook(file, options.sheet)
            else:
                yield [read_delimited(file, options.encoding)]
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError("The compressed file is damaged or incomplete.") from error
        except OSError as error:
            raise InputError(f"{error.filename or 'The file'} cannot be read: {error.strerror}.") from error


def wrap_frame(frame: pd.DataFrame) -> RawTable:
    """Rows are numbered as if `frame` were saved with a header row."""
    rest = frame.iloc[SAMPLE_ROW_COUNT:]

    def read_block(table: RawTable, cell_columns: Sequence[int], number_columns: Sequence[int]) -> Block | None:
        table.read_block = None
        features = rest.iloc[:, list(number_columns)]
        if not all(dtype.kind in "fiu" for dtype in features.dtypes):
            return None
        numbers = features.to_numpy(dtype=float, na_value=np.nan)
        if np.isinf(numbers).any():
            return None
        table.remaining_rows = iter(())
        cells = {column: list(map(to_cell, rest.iloc[:, column].tolist())) for column in cell_columns}
        return Block(range(_FIRST_ROW_NUMBER + SAMPLE_ROW_COUNT, _FIRST_ROW_NUMBER + len(frame)), cells, numbers)

    def iter_rows() -> Iterator[Row]:
        for start in range(0, len(frame), SAMPLE_ROW_COUNT):
            batch = frame.iloc[start : start + SAMPLE_ROW_COUNT].astype(object).to_numpy().tolist()
            yield from enumerate((list(map(to_cell, values)) for values in batch), _FIRST_ROW_NUMBER + start)

    rows = iter_rows()
    headers = [format_cell(to_cell(header)) for header in frame.columns]
    return RawTable(headers, list(islice(rows, SAMPLE_ROW_COUNT)), rows, Origin.FRAME, read_block)
