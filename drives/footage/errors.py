"""The error of one recording."""

JOINED = "it is several files joined end to end, and only the first would be read. Give them apart"


class FootageError(Exception):
    """One drive or clip cannot be read. The others go on."""
