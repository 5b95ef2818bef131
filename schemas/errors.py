"""The errors that users are meant to see."""


class Refused(Exception):
    """Bad input or a forbidden request. The message names the cause and the fix; the exit code is 2."""


class Damaged(Refused):
    """A run's files are not what its format or its receipts say. For an audit this is a failed check."""


class Unsupported(Refused):
    """A run that may be honest, but needs another release. For an audit this is a check that was not made."""
