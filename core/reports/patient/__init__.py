"""Outputs about individual patients: PDF, FHIR, spreadsheets and their shared wording."""
