"""`pconv download`: fetch a dataset's source or an extractor's weights."""

from pconv.config.datasets import DATASETS_FILE, load_datasets
from pconv.config.schema import EvaluationConfig
from pconv.config.validation import make_unknown_name_error, validate_config
lazy from pconv.data import sources
lazy from pconv.data.readers.registry import find_source_paths
lazy from pconv.pipeline.preflight import fetch_extractor


def _download_dataset(name: str) -> None:
    datasets = load_datasets()
    if name not in datasets:
        raise make_unknown_name_error(str(DATASETS_FILE), "dataset", name, [*datasets, "inception"])
    if not find_source_paths(datasets[name]):
        sources.fetch_source(datasets[name])


def run_download(name: str) -> None:
    if name == "inception" or name.startswith("timm:"):
        fetch_extractor(validate_config(EvaluationConfig, {"extractor": name}, ""))
    else:
        _download_dataset(name)
    print(f"{name} is available locally.")
