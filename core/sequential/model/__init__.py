"""The fitted two-stage model as plain arrays, and its stored formats."""
