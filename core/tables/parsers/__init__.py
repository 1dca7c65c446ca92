"""What a cell means. A value is read only when the whole cell matches a known form."""
