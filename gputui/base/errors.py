"""Errors that end a command with a message, and the exit statuses."""

NEGATIVE_ANSWER = 3


class Failure(Exception):
    """The work cannot be done. The message names the cause and a next step."""

    status = 1


class BadUsage(Failure):
    status = 2


class NoGpu(Failure):
    """This machine shows no GPU, as is normal on a login node."""


class SeveralJobs(Failure):
    """One was wanted."""
