"""The one exception that users see."""


class InputError(ValueError):
    """A wrong path, setting or file. The command prints the message alone, with no traceback."""
