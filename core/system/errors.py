"""Errors shown to the user. Each message names the cause and the remedy."""


class NeoResponseError(Exception):
    """Shown as a plain message, never as a traceback."""


class InputError(NeoResponseError):
    """A table, slide or setting is invalid."""


class ModelError(NeoResponseError):
    """A stored model is missing, damaged or in an unknown format."""
