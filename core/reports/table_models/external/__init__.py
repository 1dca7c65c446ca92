"""Reports on an evaluation that leaves out one cohort or site at a time."""
