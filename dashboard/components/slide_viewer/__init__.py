"""The zoomable slide viewer, and the panel that adds the encoding job and the assessment."""
