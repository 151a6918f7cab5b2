"""The error that users are meant to read."""


class FiboError(Exception):
    """A mistake that the user can fix. The message is one line and names the cause."""
