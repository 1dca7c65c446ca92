"""Logging for a process that handles patient data."""

import logging

from core.system.log_redaction import install_log_redaction


def configure_logging() -> None:
    """Log to standard error with timestamps, and without message arguments or exception text."""
    logging.basicConfig(format="%(asctime)s %(message)s")
    install_log_redaction()
