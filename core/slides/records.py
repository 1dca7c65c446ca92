"""What users have recorded about a slide, and the codec of its file."""

import json
from dataclasses import dataclass
from pathlib import Path

from core.system.errors import InputError
from core.system.files import create_file_atomically

_FORMAT_VERSION = 1


@dataclass(frozen=True, repr=False)  # A file name can identify a patient.
class SlideRecord:
    name: str | None = None
    entered_mpp: float | None = None
    site_path: str | None = None
    """The path relative to the slide directory, for a slide that was opened in place."""


def read_record(path: Path) -> SlideRecord:
    """Return an empty record if `path` is absent, as it is for the uploads of release 0.1.0."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] != _FORMAT_VERSION:
            raise InputError("This slide's name and scale were saved by a later release. Upgrade NeoResponse.")
        return SlideRecord(stored["name"], stored["mpp"], stored["site_path"])
    except FileNotFoundError:
        return SlideRecord()
    except (ValueError, KeyError, TypeError) as error:
        raise InputError("This slide's saved name and scale are damaged. Delete it and upload it again.") from error


def write_record(path: Path, record: SlideRecord) -> None:
    stored = {
        "format_version": _FORMAT_VERSION,
        "name": record.name,
        "mpp": record.entered_mpp,
        "site_path": record.site_path,
    }
    with create_file_atomically(path) as temporary_path:
        temporary_path.touch(mode=0o600)
        temporary_path.write_text(json.dumps(stored), "utf-8")
