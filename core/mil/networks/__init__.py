"""Slide network architectures, their layers, ensembles and stored weights."""
