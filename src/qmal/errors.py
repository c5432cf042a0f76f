"""The errors that qmal raises on purpose. Their messages name the cause and, where there is one, the fix."""


class QmalError(ValueError):
    """Input that qmal cannot use. The command line prints the message and exits with status 1."""


class UsageError(QmalError):
    """A call that is wrong whatever the data, such as an unknown model name. Exit status 2."""
