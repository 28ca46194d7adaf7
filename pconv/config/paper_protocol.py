"""Our interpretation of the paper's protocol. Captions report deviations from it.

It duplicates params/scales/paper.yaml, so that an edit of that file is reported as a deviation too.
"""

from dataclasses import dataclass
from typing import Any

from pconv.config.run_spec import RunConfig, RunSpec
from pconv.config.schema import (
    CODE_HASH_KEYS,
    EvaluationConfig,
    NetworkConfig,
    SubsetConfig,
    TrainConfig,
)

SEED_COUNT = 3

# The generator's widths and the discriminator's blocks, by image size.
NETWORKS = {
    32: ("256 256 256 256", "128d 128d 128 128"),
    64: ("1024 512 256 128 64", "64d 128d 256d 512d 1024d"),
    128: ("1024 1024 512 256 128 64", "64d 128d 256d 512d 1024d 1024"),
    256: ("512 512 256 256 128 64 32", "32d 64d 128d 256d 256d 512d 512"),
    512: ("512 512 256 256 128 64 32 16", "16d 32d 64d 128d 256d 256d 512d 512"),
}

# The questions that the paper does not answer, by the setting that decides each one.
ASSUMPTIONS = {
    "layer.per": "Does each image draw its own mask, or each batch?",
    "layer.factor": "Do the chosen channels share one factor?",
    "layer.factor_range": "From which range is the factor drawn?",
    "layer.rescale": "Is the mask divided by its expected value?",
    "layer.shortcuts": "Are the 1×1 shortcuts perturbed too?",
    "layer.image": "Is the image itself perturbed?",
    "layer.gaussian": "Is p(1 − p) the variance of SDrop†, or its standard deviation?",
    "train.joint_pass": "Do real and generated images pass through D in one call?",
    "train.lsgan_targets": "What are LSGAN's targets for real, for generated and for G?",
    "train.dequantize": "Is U[0, 1/128] added to real images, as in the baseline code?",
    "network.head_bias": "Has D's last layer a bias? The baseline code has none at 32 px",
    "data.crop": "How do images become square?",
    "evaluate.resize": "How are images resized for the extractor?",
    "evaluate.reference": "Which real images score a run that saw a part of them?",
}

# The content digests of the subsets built from the published CIFAR-10.
CIFAR10_DIGESTS = {
    "all": "6c7f4eb6e3a3b15f8689c9d2daa1fd217fe5efbd24b96919dcb195c7a548cde6",
    "train": "2044bed3f079fabd834dd6e7c95698286dccb0ee6aea90dc7395581e0b135d80",
    "heldout": "8016b9607a27bf3de216151de923049d7eac87c58b6c7ab7bda79c0ce63efd1b",
    "half": "1b5367566021a391609a08309f82f10dc7caee9bd5bacc86640d8f2c897c2343",
    "quarter": "8eee6fed07ff549e1cfb86802f01d7771c711aae4056157542b181d5360ee850",
}
# The digest of the full dataset that is independent of the image order.
CIFAR10_UNORDERED_DIGEST = "ffcab454279fd51d53ba5ae0d7f6b582da0505cdd157c1d328495d9512e16222"


@dataclass(frozen=True)
class DatasetProtocol:
    """The paper's settings for one dataset. Fields are named after the params keys."""

    title: str
    reader: str
    size: int
    batch: int
    iterations: int
    samples: int
    per_class: int | None = None

    def build_run_spec(self) -> RunSpec:
        generator, discriminator = (widths.split() for widths in NETWORKS[self.size])
        run_config = RunConfig(
            data=SubsetConfig(
                dataset="", reader=self.reader, size=self.size, per_class=self.per_class
            ),
            network=NetworkConfig.model_validate(
                {"generator": generator, "discriminator": discriminator}
            ),
            train=TrainConfig(batch=self.batch, iterations=self.iterations),
        )
        return RunSpec(run=run_config, evaluate=EvaluationConfig(samples=self.samples))


PAPER_PROTOCOLS = {
    "cifar10": DatasetProtocol("CIFAR-10", "cifar10", 32, 64, 50_000, 50_000),
    "celeba": DatasetProtocol("CelebA", "celeba", 64, 64, 100_000, 50_000),
    "lsun": DatasetProtocol("LSUN", "lsun", 64, 64, 100_000, 50_000, per_class=30_000),
    "tiny_imagenet": DatasetProtocol("tiny-ImageNet", "tiny_imagenet", 128, 32, 450_000, 50_000),
    "celebahq256": DatasetProtocol("CelebA-HQ at 256 px", "celebahq", 256, 16, 100_000, 30_000),
    "celebahq512": DatasetProtocol("CelebA-HQ at 512 px", "celebahq", 512, 16, 100_000, 30_000),
}


def get_dataset_protocol(name: str, reader: str) -> DatasetProtocol:
    """Return the protocol that a dataset's runs are compared with; CIFAR-10's for custom images."""
    with_same_reader = (
        protocol for protocol in PAPER_PROTOCOLS.values() if protocol.reader == reader
    )
    return PAPER_PROTOCOLS.get(name) or next(with_same_reader, PAPER_PROTOCOLS["cifar10"])


def get_result_settings(spec: RunSpec) -> dict[str, Any]:
    """Return the non-default settings that affect a result, by dotted key."""
    ignored_fields = ["weights", "every"]
    # Neither `clean`, the default, nor `tensorflow` is a deviation: captions name the method.
    if spec.evaluate.resize == "tensorflow":
        ignored_fields.append("resize")
    if "size" not in spec.evaluate.get_feature_fields():  # only timm models read it
        ignored_fields.append("size")
    sections = {
        "data": spec.run.data.get_non_default_fields("dataset", "part"),
        "layer": spec.run.layer.get_identity_fields(),
        "network": spec.run.network.get_identity_fields(),
        "train": spec.run.train.get_identity_fields(),
        "evaluate": spec.evaluate.get_non_default_fields(*ignored_fields),
    }
    keys = [f"{section}.{name}" for section, fields in sections.items() for name in fields]
    if spec.run.train.init_from:
        keys.append("train.init_from")
    # Report a user function by its name instead of its code hash.
    function_keys = {hash_key: key for key, hash_key in CODE_HASH_KEYS.items()}
    keys = [function_keys.get(key, key) for key in keys]
    return {key: spec.get_setting(key) for key in keys}


def find_deviations(
    spec: RunSpec, protocol: DatasetProtocol, varied_keys: set[str]
) -> dict[str, Any]:
    """Return the settings of `spec` that differ from `protocol`, except `varied_keys`."""
    actual = get_result_settings(spec)
    expected = get_result_settings(protocol.build_run_spec())
    # A default value is a deviation where the paper's value is not the default.
    actual |= {key: spec.get_setting(key) for key in expected.keys() - actual.keys()}
    return {
        key: value
        for key, value in sorted(actual.items())
        if key not in varied_keys and value != expected.get(key)
    }


def describe_cifar10_deviation(
    subset_config: SubsetConfig, digest: str, unordered_digest: str | None
) -> str | None:
    """Return how a subset's images differ from the published CIFAR-10, or None if they do not or
    if the subset is not configured like the paper's."""
    paper_config = PAPER_PROTOCOLS["cifar10"].build_run_spec().run.data
    ignored_fields = "dataset", "part", "form", "split", "labels", "column"
    actual_fields = subset_config.get_non_default_fields(*ignored_fields)
    if actual_fields != paper_config.get_non_default_fields("dataset"):
        return None
    if digest == CIFAR10_DIGESTS[subset_config.part]:
        return None
    if unordered_digest == CIFAR10_UNORDERED_DIGEST:
        return "the published CIFAR-10 images in another order, which moves its halves and splits"
    return "images that differ from the published CIFAR-10"
