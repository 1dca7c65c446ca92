"""The model for several cohorts: one regression for pCR, with cohort effects and out-of-cohort calibration."""
