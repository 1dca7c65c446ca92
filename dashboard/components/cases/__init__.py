"""Case controls that several views share."""
