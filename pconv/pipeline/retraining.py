"""Explaining why a plan trains a run that was trained before."""

from pconv.config import code_hash_upgrade, paths, stage_versions
from pconv.pipeline.job_plan import RunPlan
from pconv.pipeline.study_state import StudyState
from pconv.records import audits
from pconv.records.index import list_training_digests
from pconv.records.run_info import RunInfo
from pconv.records.schema import RunRecord
from pconv.records.store import RecordStore
from pconv.utils.files import is_valid_json_file


def list_trainings(run_id: str, store: RecordStore) -> list[RunInfo]:
    """Return the run's trainings in records and under work/, including unfinished ones."""
    trainings = [record.run for record in store.find_records(RunRecord, run_id).values()]
    info_paths = filter(is_valid_json_file, (paths.RUNS / run_id).glob("*/run.json"))
    return trainings + [RunInfo.load(path.parent) for path in info_paths]


def find_retraining_reason(run: RunPlan, state: StudyState) -> str | None:
    """Return why the run's earlier trainings cannot be used. Return None if there are none, or if
    the plan does not train the run or only resumes it."""
    if not run.has_job("train"):
        return None
    record_index = state.get_record_index(run.table.scale)
    trainings = list_trainings(run.run_id, record_index.store)
    if not trainings:
        previous_id = code_hash_upgrade.find_previous_run_id(run.spec.run)
        has_previous_training = previous_id and list_trainings(previous_id, record_index.store)
        return code_hash_upgrade.REASON if has_previous_training else None

    # Each step removes the trainings that one cause invalidates.
    trainings = [info for info in trainings if info.train_version == stage_versions.TRAIN]
    if not trainings:
        return "this version of pconv uses a different training method"
    versions = record_index.list_dataset_versions(run.table, run.spec.run)
    digest, *ancestor_digests = list_training_digests(run.spec.run, versions)
    trainings = [info for info in trainings if digest in (None, info.data_digest)]
    if not trainings:
        return f"the images or labels of {run.spec.run.data.dataset} have changed"
    trainings = [info for info in trainings if list(info.ancestor_digests) == ancestor_digests]
    if not trainings:
        return "the images or labels of its parent have changed"
    outdated_reasons = list(map(audits.find_outdated_reason, trainings))
    if all(outdated_reasons):
        return outdated_reasons[0]
    if any(
        info.status == "running" and not audits.find_outdated_reason(info) for info in trainings
    ):
        return None
    if not record_index.store.find_records(RunRecord, run.run_id):
        return "it has no record, and its weights are missing"
    return "its record is missing a requested score, and its weights are missing"
