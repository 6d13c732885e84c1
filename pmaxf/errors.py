"""The exception that bad input raises, and the exit codes of the `pmaxf` command other than 0."""

CRASHED, BAD_INPUT, STOPPED_SHORT, INTERRUPTED = 1, 2, 3, 130


class InputError(ValueError):
    """Input that pmaxf cannot use. The message names the cause and the remedy."""
