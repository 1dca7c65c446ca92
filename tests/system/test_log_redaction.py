import logging
import threading
import warnings

import pytest

from core.system.log_redaction import install_log_redaction


@pytest.fixture(autouse=True)
def log_redaction():
    factory, showwarning, excepthook = logging.getLogRecordFactory(), warnings.showwarning, threading.excepthook
    install_log_redaction()
    yield
    logging.setLogRecordFactory(factory)
    warnings.showwarning, threading.excepthook = showwarning, excepthook


@pytest.mark.parametrize(
    ("template", "arguments", "expected_message"),
    [
        ("Cannot read %s: %r", ("P-4711", "P-4711"), "Cannot read [redacted]: [redacted]"),
        ("Age %03d, ER %.1f%%", (47, 11.0), "Age [redacted], ER [redacted]%"),
        ("Case %(id)-10s", ({"id": "P-4711"},), "Case [redacted]"),
        ("100% done", (), "100% done"),
    ],
)
def test_message_has_neither_values_nor_format_specifiers(caplog, template, arguments, expected_message):
    logging.getLogger("library").warning(template, *arguments)
    assert caplog.messages == [expected_message]
