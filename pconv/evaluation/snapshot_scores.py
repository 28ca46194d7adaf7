"""A run's scores during training, computed from its snapshots."""

from functools import cached_property
from pathlib import Path

from pconv.config.run_spec import RunSpec
from pconv.data.subset import Subset
from pconv.evaluation.backends import select_backend
from pconv.evaluation.extractors import Extractor, load_extractor
from pconv.evaluation.memorization import measure_mean_scores
from pconv.evaluation.reference_statistics import ReferenceStatistics
from pconv.evaluation.sampling import NonFiniteSamplesError, generate_samples
from pconv.models.factory import build_discriminator, build_generator
from pconv.models.loading import load_weights_for_inference
from pconv.models.weights import StateDict, read_snapshot
from pconv.torch_utils.devices import prepare_device


class SnapshotScorer:
    """Scores weights in its own copies of the networks. `subsets` are the training and the held-out
    subset, if the run has both."""

    def __init__(
        self,
        spec: RunSpec,
        class_count: int,
        reference_path: Path,
        subsets: tuple[Subset, Subset] | None,
    ) -> None:
        self._spec, self._reference_path, self._subsets = spec, reference_path, subsets
        self._device = prepare_device(spec.machine.device)
        self._generator = build_generator(spec.run, class_count, self._device)
        self._discriminator = build_discriminator(spec.run, class_count, self._device)

    @cached_property
    def _extractor(self) -> Extractor:
        return load_extractor(self._spec.evaluate, self._device)

    def score_snapshot(self, path: Path) -> dict[str, float]:
        """Return the scores by metric key, or no scores if the images are not finite."""
        sample_count, seed = self._spec.evaluate.samples, self._spec.run.seed
        reference = ReferenceStatistics.load(self._reference_path)
        load_weights_for_inference(self._generator, read_snapshot(path, "generator"))
        try:
            features = self._extractor(generate_samples(self._generator, sample_count, seed))
            scores = reference.compute_scores(features, sample_count, select_backend(self._device))
        except NonFiniteSamplesError:
            return {}
        return scores | self.score_discriminator(read_snapshot(path, "discriminator"))

    def score_discriminator(self, weights: StateDict) -> dict[str, float]:
        if not self._subsets:
            return {}
        load_weights_for_inference(self._discriminator, weights)
        return measure_mean_scores(self._discriminator, *self._subsets)
