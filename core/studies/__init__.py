"""Builds of the shipped models, the selection simulation and published figures."""
