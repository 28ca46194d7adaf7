"""Relating a run to the ID that it had in version 0.4, whose code hash covered less."""

from pconv.config.code_hash import hash_user_function
from pconv.config.run_spec import RunConfig

REASON = (
    "its ID has changed, because it now also covers the code that decorators register and the "
    "modules outside the study"
)


def find_previous_run_id(run_config: RunConfig) -> str | None:
    """Return the run's ID in version 0.4, or None if it is the same."""
    previous_id = run_config.with_code_hashes(
        lambda _, reference: hash_user_function(reference, is_legacy=True).hash
    ).id
    return None if previous_id == run_config.id else previous_id
