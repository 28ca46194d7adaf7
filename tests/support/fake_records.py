"""Records of the scale `core` with synthetic scores, as a contributor would commit them."""

from pconv.config.paper_protocol import CIFAR10_DIGESTS
from pconv.config.study import Study
from pconv.records.run_info import RunInfo
from pconv.records.schema import (
    DatasetVersion,
    Measurement,
    RunRecord,
    SubsetMetadata,
    get_score_settings,
)
from pconv.records.store import RecordStore
from tests.support.fake_results import FAKE_LOG

SCORES = {"Conv": [15.0, 15.4, 14.7, 15.2, 14.9], "PConv": [13.1, 13.6, 12.8, 13.3, 13.0]}


def write_core_records(scale, seed_count):
    """Write records of the first `seed_count` seeds of `core` into the directory of `scale`."""
    study, store, digest = Study(), RecordStore(scale), CIFAR10_DIGESTS["all"]
    dataset = study.datasets["cifar10"]
    subsets = {"all": SubsetMetadata(digest=digest, count=50_000, keys_sha256="")}
    store.add_record(
        "cifar10",
        DatasetVersion(
            recipe=dataset.get_subset_config(), source=str(dataset.path), subsets=subsets
        ),
    )
    for cell in study.resolve_table("core", "table3").cells:
        for spec, score in zip(cell.specs[:seed_count], SCORES[cell.values["layer"]], strict=False):
            run_info = RunInfo.create(spec.run, digest, []).model_copy(
                update={"status": "finished", "weights_sha256": {"generator": "0" * 64}}
            )
            measurement = Measurement(
                settings=get_score_settings(spec, digest), values={"fd": score}
            )
            store.add_record(
                spec.run.id, RunRecord(run=run_info, measurements=[measurement], log=FAKE_LOG)
            )
