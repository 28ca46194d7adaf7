"""The cores, memory and GPUs that each job requests. The rules call these methods."""

from collections.abc import Callable
from typing import Any

from pconv.data.subset_status import estimate_subset_bytes
from pconv.pipeline.job_specs import RunJobSpec
from pconv.pipeline.snakemake_internals import WorkflowInternals
from pconv.utils.gpus import list_visible_gpus
from pconv.utils.system import count_usable_cores

UNITS_PER_GPU = 720  # of the resource `gpu_share`; divisible by most values of `runs_per_gpu`
BASE_MEMORY_MB = 12_000  # torch, the CUDA libraries, and copies of the largest networks' state


class JobResources:
    """The resources `own_cores` and `gpu_share` limit local jobs to the actual hardware, regardless
    of `--cores`. Cluster jobs request neither."""

    def __init__(
        self, internals: WorkflowInternals, get_job_spec: Callable[[str], RunJobSpec]
    ) -> None:
        self._internals = internals
        self._get_job_spec = get_job_spec
        self._gpu_count = 0
        if internals.is_main_process:
            self._gpu_count = len(list_visible_gpus())
            internals.limit_resource("own_cores", count_usable_cores())
            internals.limit_resource("gpu_share", UNITS_PER_GPU * max(1, self._gpu_count))

    def get_thread_count(self, wildcards: Any) -> int:
        thread_count = self._get_job_spec(wildcards.name).spec.machine.threads
        return min(thread_count, count_usable_cores()) if self._internals.is_local else thread_count

    def get_reference_thread_count(self, wildcards: Any) -> int:
        """On a CPU, use all cores, because every score depends on this one job."""
        if self._internals.is_local and not self.get_gpu_share(wildcards):
            return count_usable_cores()
        return self.get_thread_count(wildcards)

    def get_data_thread_count(self, wildcards: Any) -> int:
        return count_usable_cores()

    def get_local_core_count(self, wildcards: Any, threads: int) -> int:
        return threads if self._internals.is_local else 0

    def get_gpu_count(self, wildcards: Any) -> int:
        """Return the number of GPUs to request from a cluster."""
        device = self._get_job_spec(wildcards.name).spec.machine.device
        return 1 if device in ("auto", "cuda") else 0

    def get_gpu_share(self, wildcards: Any) -> int:
        if not (self._internals.is_local and self._gpu_count and self.get_gpu_count(wildcards)):
            return 0
        runs_per_gpu = self._get_job_spec(wildcards.name).spec.machine.runs_per_gpu
        return max(1, UNITS_PER_GPU // runs_per_gpu)

    def get_base_memory_mb(self, wildcards: Any) -> int:
        return BASE_MEMORY_MB

    def get_training_memory_mb(self, wildcards: Any) -> int:
        """Training reads its subset in random order, so all of it should fit in the page cache."""
        subset_bytes = estimate_subset_bytes(self._get_job_spec(wildcards.name).datasets[0])
        return BASE_MEMORY_MB + subset_bytes // 10**6
