"""Timestamps are stored as ISO 8601 text in UTC, which sorts chronologically."""

from datetime import UTC, datetime


def get_current_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def format_local_time(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M %Z}"
