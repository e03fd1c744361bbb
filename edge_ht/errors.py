"""Errors whose message is written for the user."""


class EdgeHTError(Exception):
    """The command line prints one of these as a line, with no traceback."""


class InputError(EdgeHTError, ValueError):
    """A row, file, argument or configuration is wrong; the message names the cause."""


class InputTypeError(InputError, TypeError):
    """A value has a type that cannot be used."""


class LimitError(InputError):
    """Input is past a stated limit, or does not fit the memory budget."""


class ModelFileError(EdgeHTError, ValueError):
    """A stored model is damaged, or comes from a newer release."""
