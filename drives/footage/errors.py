"""The error of one recording."""


class FootageError(Exception):
    """One drive or clip cannot be read. The others go on."""
