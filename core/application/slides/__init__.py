"""Slide use cases, one module per task so that each imports only the libraries that it needs."""
