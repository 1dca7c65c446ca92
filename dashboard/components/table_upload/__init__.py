"""The one table uploader: it shows how the files were read, asks what they leave open, and keeps them across pages."""

from dashboard.components.table_upload.state import Upload
from dashboard.components.table_upload.uploader import clear_upload, render_table_uploader

__all__ = ["Upload", "clear_upload", "render_table_uploader"]
