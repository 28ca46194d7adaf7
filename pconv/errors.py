"""Exceptions whose messages are shown to the user."""

DEMO_HINT = "The demo needs no GPU and no dataset: snakemake --cores 2 results/demo/table3.csv"


class UserError(Exception):
    """A problem that the user can fix. Commands print it without a traceback."""


class CorruptFileError(UserError):
    """A stored file is truncated, or was modified after it was written."""
