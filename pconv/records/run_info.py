"""run.json: a run's configuration, progress and provenance.

Field names are stored in run.json and in records, so they must never be renamed.
"""

import platform
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError

import pconv
from pconv.config import stage_versions
from pconv.config.field_types import make_sparse_field
from pconv.config.run_spec import RunConfig
from pconv.errors import CorruptFileError, UserError
from pconv.utils.files import check_format_version, read_json, write_json
from pconv.utils.provenance import get_commit

FORMAT = 1


class TrainingAttempt(BaseModel):
    """One process that trained the run, starting at `iteration`."""

    time: str
    iteration: int
    device: str
    threads: int
    execution: str = "eager"  # compiled, graph or eager; before version 0.5, free text
    version: str
    commit: str | None
    libraries: dict[str, str]

    @classmethod
    def create(cls, iteration: int, device: str, threads: int, execution: str) -> Self:
        libraries = {name: metadata.version(name) for name in ("torch", "numpy", "safetensors")}
        return cls(
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            iteration=iteration,
            device=device,
            threads=threads,
            execution=execution,
            version=pconv.__version__,
            commit=get_commit(),
            libraries={"python": platform.python_version(), **libraries},
        )


class RunInfo(BaseModel):
    format: int = FORMAT
    id: str
    settings: RunConfig  # includes the seed and the precision
    data_digest: str
    classes: list[str]  # the names of the classes that G and D are conditioned on
    train_version: int
    status: Literal["running", "finished", "diverged"] = "running"
    iteration: int = 0
    seconds: float = 0.0
    weights_sha256: dict[str, str] = {}
    starts: list[TrainingAttempt] = []
    # The names of D's perturbed convolutions. Version 0.5 did not store them, and None is omitted
    # so that its records keep their content hash.
    perturbed_layers: list[str] | None = Field(None, exclude_if=lambda names: names is None)
    # The `data_digest` of each run in `settings.ancestors`.
    ancestor_digests: tuple[str, ...] = make_sparse_field(())

    @classmethod
    def create(cls, run_config: RunConfig, data_digest: str, classes: list[str]) -> Self:
        return cls(
            id=run_config.id,
            settings=run_config,
            data_digest=data_digest,
            classes=classes,
            train_version=stage_versions.TRAIN,
            perturbed_layers=[],
        )

    @classmethod
    def parse(cls, content: Any, path: Path) -> Self:
        check_format_version(content, FORMAT, path)
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise CorruptFileError(f"{path} is corrupt: {error.errors()[0]['msg']}") from None

    @classmethod
    def load_if_exists(cls, directory: Path) -> Self | None:
        path = directory / "run.json"
        return cls.parse(read_json(path), path) if path.exists() else None

    @classmethod
    def load(cls, directory: Path) -> Self:
        run_info = cls.load_if_exists(directory)
        if run_info is None:
            raise UserError(f"{directory} is not a run directory: it has no run.json.")
        return run_info

    @classmethod
    def load_finished(cls, directory: Path) -> Self:
        run_info = cls.load(directory)
        if run_info.status != "finished":
            state = "diverged" if run_info.status == "diverged" else "is unfinished"
            raise UserError(f"The run in {directory} {state} at iteration {run_info.iteration:,}.")
        return run_info

    def save(self, directory: Path) -> None:
        write_json(directory / "run.json", self.model_dump(mode="json"))

    def check_same_run(self, requested: Self, path: Path) -> None:
        """Raise if this run, stored at `path`, cannot be resumed as `requested`, because the
        settings, the images or the training version differ."""
        differences = []
        if self.settings.id != requested.settings.id:
            old, new = _flatten_config(self.settings), _flatten_config(requested.settings)
            for key in old:
                if old[key] != new[key]:
                    differences.append(f"{key} was {old[key]}, is {new[key]}")
        elif self.data_digest != requested.data_digest:
            differences.append(
                f"the subset contains other images (digest {requested.data_digest[:12]}, "
                f"not {self.data_digest[:12]})"
            )
        elif self.ancestor_digests != requested.ancestor_digests:
            differences.append("its parent was trained on other images")
        if self.train_version != requested.train_version:
            differences.append(
                f"this version of pconv trains differently (training version "
                f"{requested.train_version}, not {self.train_version})"
            )
        if differences:
            raise UserError(
                f"{path} belongs to another run: {'; '.join(differences)}. "
                "Restore the original settings, or choose another directory."
            )


def _flatten_config(run_config: RunConfig) -> dict[str, Any]:
    """Return all settings by dotted key."""
    settings = {
        f"{section}.{name}": list(value) if isinstance(value, tuple) else value
        for section in ("data", "layer", "network", "train")
        for name, value in getattr(run_config, section)
    }
    return settings | {"seed": run_config.seed, "the parent's ID": run_config.parent_id}
