"""File formats and layouts: from bytes or a DataFrame to rows of cells under their headers."""
