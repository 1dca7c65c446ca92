"""Cards, HTML reports, charts, PDFs, FHIR resources and spreadsheets, built from the models' results."""
