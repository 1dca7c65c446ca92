"""Log redaction: an entry gives the location of a failure and never the data involved."""

import logging
import re
import threading
import traceback
import warnings
from pathlib import Path

_FORMAT_SPECIFIER = re.compile(r"%(\([^)]*\))?[-+ #0]*(\d+|\*)?(\.(\d+|\*))?[hlL]?[a-zA-Z%]")


def format_redacted_traceback(error: BaseException) -> str:
    """Return the error's type and call stack, without its message, which may quote a cell or a file name."""
    frames = [
        f"  {Path(frame.filename).as_posix()}:{frame.lineno} in {frame.name}"
        for frame in traceback.extract_tb(error.__traceback__)
    ]
    return "\n".join([type(error).__name__, *frames])


def install_log_redaction() -> None:
    """Drop message arguments and exception text from every log record and warning in this process.

    Libraries log invalid input and install their own handlers, so this replaces the record factory.
    """
    create_record = logging.getLogRecordFactory()

    def create_redacted_record(*args: object, **kwargs: object) -> logging.LogRecord:
        record = create_record(*args, **kwargs)
        message = record.msg if isinstance(record.msg, str) else type(record.msg).__name__
        if record.args:
            message = _FORMAT_SPECIFIER.sub(lambda match: "%" if match[0] == "%%" else "[redacted]", message)
        if record.exc_info and record.exc_info[1]:
            message = f"{record.name} failed with {format_redacted_traceback(record.exc_info[1])}"
        record.msg, record.args, record.exc_info = message, (), None
        return record

    logging.setLogRecordFactory(create_redacted_record)
    logger = logging.getLogger("neoresponse")
    warnings.showwarning = lambda message, category, filename, lineno, file=None, line=None: logger.warning(
        f"{category.__name__} at {filename}:{lineno}"
    )
    threading.excepthook = lambda arguments: logger.error("A thread failed", exc_info=arguments.exc_value)
