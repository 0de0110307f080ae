"""The exceptions that reach the user as a message instead of a traceback."""


class UserError(Exception):
    """Something the user can put right. The text names the cause and the way out."""

    is_shared = False
    """Every worker raises it, and none has left a collective unanswered."""
    outcome = ""
    """What has become of the work that was done."""

    def __str__(self) -> str:
        return "\n".join(filter(None, [super().__str__(), self.outcome]))


class CannotWrite(UserError):
    """The disk takes no more, so nothing can be saved either."""


class Stopped(KeyboardInterrupt):
    """A signal ended the run. As a KeyboardInterrupt, it ends a multirun too."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message, signal_number)
        self.message = message
        self.signal_number = signal_number
