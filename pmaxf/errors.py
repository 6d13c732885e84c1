"""The exception that bad input raises."""


class InputError(ValueError):
    """Input that pmaxf cannot use. The message names the cause and the remedy."""
