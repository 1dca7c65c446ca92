"""Classification metrics, bootstrap intervals and probability calibration."""
