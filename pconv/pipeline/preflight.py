"""Checks that run before the first job, so that a build does not fail after hours of training."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pickle import UnpicklingError

lazy import torch

from pconv.config.datasets import DatasetConfig
from pconv.config.run_spec import RunConfig
from pconv.config.schema import EvaluationConfig
from pconv.data import sources
from pconv.data.downloads import are_downloads_allowed
from pconv.data.subset_status import get_class_count
from pconv.errors import DEMO_HINT, UserError
from pconv.pipeline.job_specs import DataJobSpec, JobKey, JobSpec, RunJobSpec
from pconv.pipeline.libraries import import_libraries
from pconv.pipeline.stages import STAGES
from pconv.utils.gpus import list_visible_gpus
from pconv.utils.subprocesses import SubprocessError, run_in_subprocess
lazy from pconv.evaluation import extractors
lazy from pconv.torch_utils.devices import prepare_device
lazy from pconv.training.fine_tuning import check_parent
lazy from pconv.training.user_code_check import check_user_code

DeviceRequirement = tuple[str, bool]  # a `device` setting, and whether bfloat16 is required


def _run_checks(checks: Iterable[Callable[[], object]]) -> list[str]:
    """Call every check, and return the messages of those that raise `UserError`."""
    errors = []
    for check in checks:
        try:
            check()
        except UserError as error:
            errors.append(str(error).removesuffix(f"\n{DEMO_HINT}"))
    return errors


def _raise_errors(errors: list[str]) -> None:
    if errors:
        error_list = "".join(f"- {error}\n" for error in errors)
        raise UserError(f"Nothing was started, because:\n{error_list}{DEMO_HINT}")


def fetch_extractor(config: EvaluationConfig) -> None:
    """Download the extractor's weights if needed, load it, and run one batch on the CPU."""
    images = torch.arange(2 * 8 * 8 * 3).byte().view(2, 8, 8, 3)
    try:
        extractor = extractors.load_extractor(config, torch.device("cpu"))
        features = next(extractor([images]))
    except (ImportError, OSError, RuntimeError, UnpicklingError) as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise UserError(f"The extractor {config.extractor} failed to run: {cause}") from None
    if not torch.from_numpy(features).isfinite().all():
        raise UserError(f"The extractor {config.extractor} returned non-finite features.")


def _check_source(dataset: DatasetConfig) -> None:
    if sources.is_source_missing(dataset) and not sources.can_fetch_source(dataset):
        raise UserError(sources.format_download_instructions(dataset))


def _fetch_missing_sources(datasets: list[DatasetConfig]) -> list[str]:
    missing_datasets = filter(sources.is_source_missing, datasets)
    return _run_checks(partial(sources.fetch_source, dataset) for dataset in missing_datasets)


def ensure_source(dataset: DatasetConfig) -> None:
    """Download the dataset's source if it is missing, or raise `UserError`."""
    errors = _run_checks([partial(_check_source, dataset)])
    _raise_errors(errors or _fetch_missing_sources([dataset]))


@dataclass(frozen=True)
class TorchChecks:
    """The checks that need torch. They run in a subprocess, so that the Snakemake process does not
    retain torch's memory or a CUDA context for the whole build."""

    devices: tuple[DeviceRequirement, ...] = ()
    extractors: tuple[EvaluationConfig, ...] = ()
    user_code: tuple[tuple[RunConfig, int], ...] = ()  # each run config with its class count
    parents: tuple[tuple[RunConfig, int, int], ...] = ()  # the same, and its parent's class count

    def collect_errors(self) -> list[str]:
        errors = _run_checks(partial(prepare_device, *device) for device in self.devices)
        errors += _run_checks(partial(check_user_code, *case) for case in self.user_code)
        errors += _run_checks(partial(check_parent, *case) for case in self.parents)
        if errors and are_downloads_allowed():
            return errors  # the build will not start, so no weights are downloaded
        return errors + _run_checks(partial(fetch_extractor, config) for config in self.extractors)

    def collect_errors_in_subprocess(self) -> list[str]:
        if not (self.devices or self.extractors or self.user_code or self.parents):
            return []
        try:
            return run_in_subprocess(_run_torch_checks, self)
        except SubprocessError as error:
            return [f"The process that checks the device and the networks {error}."]


def _run_torch_checks(checks: TorchChecks) -> list[str]:
    """The entry point of the subprocess."""
    import_libraries("torch")
    return checks.collect_errors()


class Preflight:
    """Checks the jobs of one build. Each device, extractor and run config is checked once."""

    def __init__(self, *, is_local: bool) -> None:
        self._is_local = is_local  # the devices of cluster nodes cannot be checked
        self._checked: set[DeviceRequirement | EvaluationConfig | RunConfig] = set()

    def check_jobs(self, job_specs: Mapping[JobKey, JobSpec]) -> None:
        """Raise one `UserError` that lists every reason why these jobs would fail."""
        _raise_errors(self.collect_errors(job_specs))

    def collect_errors(
        self, job_specs: Mapping[JobKey, JobSpec], *, fetch_sources: bool = True
    ) -> list[str]:
        """Return why these jobs would fail. Missing weights are downloaded where possible, and so
        are missing sources if `fetch_sources` is set."""
        datasets = [spec.dataset for spec in job_specs.values() if isinstance(spec, DataJobSpec)]
        errors = _run_checks(partial(_check_source, dataset) for dataset in datasets)
        checks = self.select_torch_checks(job_specs)
        self._checked.update(checks.devices, checks.extractors)
        self._checked.update(run_config for run_config, _ in checks.user_code)
        self._checked.update(run_config for run_config, _, _ in checks.parents)
        if errors and are_downloads_allowed():
            # The build will not start, so no weights are downloaded.
            checks = replace(checks, extractors=())
        errors += checks.collect_errors_in_subprocess()
        if fetch_sources and not errors:
            errors = _fetch_missing_sources(datasets)
        return list(dict.fromkeys(errors))

    def select_torch_checks(self, job_specs: Mapping[JobKey, JobSpec]) -> TorchChecks:
        """Return the checks that these jobs need, excluding those that have already run."""
        devices: set[DeviceRequirement] = set()
        evaluation_configs: set[EvaluationConfig] = set()
        run_configs: set[RunConfig] = set()
        for key, job_spec in job_specs.items():
            if key.rule not in STAGES or not isinstance(job_spec, RunJobSpec):
                continue
            stage, spec = STAGES[key.rule], job_spec.spec
            if self._is_local and stage.uses_torch:
                devices.add((spec.machine.device, key.rule == "train" and spec.needs_bf16))
            if stage.uses_extractor and spec.evaluate.extractor != "random":
                evaluation_configs.add(spec.evaluate)
            if key.rule == "train" and (spec.run.user_function_keys or spec.run.parent_id):
                run_configs.add(spec.run.with_seed(0))

        # A float32 job on the CPU cannot fail the device check.
        devices.discard(("cpu", False))
        if ("auto", False) in devices and not any(gpu.capability for gpu in list_visible_gpus()):
            devices.remove(("auto", False))
        user_code, parents = [], []
        for run_config in run_configs - self._checked:
            class_count = get_class_count(run_config)
            parent_class_count = get_class_count(run_config.parent) if run_config.parent else 0
            if class_count is None or parent_class_count is None:
                continue  # unknown until the subsets are built
            if run_config.user_function_keys:
                user_code.append((run_config, class_count))
            if run_config.parent_id:
                parents.append((run_config, class_count, parent_class_count))
        return TorchChecks(
            devices=tuple(sorted(devices - self._checked)),
            extractors=tuple(evaluation_configs - self._checked),
            user_code=tuple(user_code),
            parents=tuple(parents),
        )
