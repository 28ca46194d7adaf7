"""Running the audits that `pconv.records.audits` describes, and storing their results."""

from collections.abc import Iterable

from pconv.config.run_spec import RunConfig
from pconv.errors import UserError
from pconv.pipeline.libraries import import_libraries
from pconv.records.audits import Audit, find_audit, get_audit_key, save_audit
from pconv.utils.subprocesses import SubprocessError, run_in_subprocess
lazy from pconv.models.network_audit import audit_networks

AuditRequest = tuple[RunConfig, int]  # a run config from the params, and the run's class count


def audit_runs(scale: str, requests: Iterable[AuditRequest]) -> None:
    """Store each missing audit in `scale`. User code is executed in a subprocess."""
    requests_by_key = {get_audit_key(*request): request for request in requests}
    pending_requests = [request for request in requests_by_key.values() if not find_audit(*request)]
    if not pending_requests:
        return
    try:
        error_message = run_in_subprocess(_save_audits, scale, pending_requests)
    except SubprocessError as error:
        error_message = f"the process {error}."
    if error_message:
        raise UserError(f"The stored runs of custom networks could not be checked: {error_message}")


def _save_audits(scale: str, requests: list[AuditRequest]) -> str | None:
    """The entry point of the subprocess. Return the message of the first error."""
    import_libraries("torch")
    try:
        for request in requests:
            save_audit(scale, *request, Audit(outdated_reason=audit_networks(*request)))
    except UserError as error:
        return str(error)
    return None
