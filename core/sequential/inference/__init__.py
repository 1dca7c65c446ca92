"""Applying a model to patients: prediction, referral, wording and explanation."""
