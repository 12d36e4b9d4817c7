"""The errors that a user is meant to read."""


class InputError(ValueError):
    """Bad input. The message names the cause and the way out; the command line prints it and exits with status 2."""
