"""The settings, by section.

Run IDs hash the names and values of the non-default fields, so a field must never be renamed and a
default must never change. `python -m scripts.settings_page` copies each field's comment into
docs/settings.md.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from pconv.config.field_types import (
    PAPER_AUGMENTATIONS,
    Augmentations,
    BaseConfig,
    Block,
    Count,
    CountOrFraction,
    Fraction,
    FunctionList,
    FunctionReference,
    ImageSize,
    Integer,
    NonNegativeNumber,
    Number,
    ParentReference,
    PositiveNumber,
    Seed,
    Width,
    make_choice_validator,
    make_maximum_validator,
    make_sparse_field,
    validate_function_reference,
)
from pconv.config.function_references import is_function_reference
from pconv.config.metrics import format_score_name
from pconv.errors import UserError

# Maps each setting that can name user functions to the setting that stores their code hashes.
CODE_HASH_KEYS = {
    "layer.kind": "layer.code",
    "network.generator": "network.generator_code",
    "network.discriminator": "network.discriminator_code",
    "train.loss": "train.loss_code",
    "train.augment": "train.augment_code",
    "train.penalty": "train.penalty_code",
}
LAYER_KINDS = ("none", "pconv", "sdrop", "sdrop_random", "sdrop_gaussian")
LOSSES = ("hinge", "ce", "ce_minimax", "lsgan", "relativistic")

SplitName = Literal["all", "train", "heldout", "half", "quarter", "reserve"]
Execution = Literal["auto", "compiled", "graph", "eager"]


def _validate_extractor(name: str) -> str:
    is_timm_model = name.startswith("timm:") and name != "timm:"
    if name not in ("inception", "random") and not is_timm_model:
        raise ValueError("must be inception, random or timm:<model>")
    return name


class SubsetConfig(BaseConfig):
    """How a subset is built from its source. The source path is excluded, so it can be moved."""

    dataset: str
    reader: str
    size: ImageSize
    crop: Literal["centre", "squash"] = "centre"
    classes: tuple[str, ...] | None = None
    per_class: Count | None = None
    seed: Seed = 0
    reserve: int = 0  # the number of images that are excluded from every split except `reserve`
    form: str | None = None  # this field and the next three: see `datasets.SourceOptions`
    split: str | None = None
    labels: str | None = None
    column: str | None = None
    part: SplitName = "all"  # the split of the dataset to train on
    # the number or fraction of the split's images to train on, such as 250 or 10%
    training_images: CountOrFraction = None

    def with_split(self, split_name: SplitName) -> Self:
        """Return the configuration of a complete split, as it is stored."""
        return self.model_copy(update={"part": split_name, "training_images": None})

    def get_training_image_count(self, split_size: int) -> int:
        """Return how many images `training_images` selects from a split of `split_size` images."""
        requested = self.training_images or split_size
        count = requested if isinstance(requested, int) else int(round(requested * split_size, 6))
        if not 2 <= count <= split_size:
            raise UserError(
                f"`training_images: {requested}` selects {count:,} of the {split_size:,} images of "
                f"{self.dataset!r} ({self.part}). It must select between 2 and {split_size:,}."
            )
        return count


class LayerConfig(BaseConfig):
    """The arguments of `pconv.nn.perturbation.Perturbation`."""

    # none, pconv, sdrop, sdrop_random, sdrop_gaussian, or a user function as FILE.py:FUNCTION
    kind: Annotated[str, make_choice_validator(LAYER_KINDS)] = "pconv"
    code: str = ""
    ratio: Fraction = 0.1  # the paper's λ_R: the fraction of channels that are scaled
    per: Literal["sample", "batch"] = "sample"  # one mask per image, or one per batch
    factor: Literal["shared", "channel"] = "shared"  # one factor per mask, or one per channel
    factor_range: tuple[Number, Number] = (0.0, 1.0)  # the range of PConv's uniform random factor
    rescale: bool = False  # divide a mask by its expected value
    ratio_spread: Fraction = 0.1  # the maximum deviation of SDrop*'s random ratio from `ratio`
    # whether p(1 − p) is the variance or the standard deviation of SDrop†
    gaussian: Literal["variance", "std"] = "variance"
    shortcuts: bool = False  # also perturb 1×1 convolutions
    image: bool = False  # also perturb convolutions that read the image

    @model_validator(mode="after")
    def _validate_factor_range(self) -> Self:
        if not 0 <= self.factor_range[0] <= self.factor_range[1]:
            raise ValueError("factor_range must be [low, high], with 0 <= low <= high")
        return self

    @property
    def is_user_function(self) -> bool:
        return is_function_reference(self.kind)

    def get_identity_fields(self) -> dict[str, Any]:
        """Return the fields that affect the run ID: the non-default ones that this `kind` uses."""
        if self.is_user_function:
            used = ("code", "ratio", "shortcuts", "image")
            fields = self.get_non_default_fields()
            return {name: value for name, value in fields.items() if name in used}
        if self.kind == "none":
            return {"kind": "none"}
        unused_by_kind = {
            "pconv": ("ratio_spread", "gaussian"),
            "sdrop": ("factor", "factor_range", "ratio_spread", "gaussian"),
            "sdrop_random": ("factor", "factor_range", "gaussian"),
            "sdrop_gaussian": ("factor", "factor_range", "ratio_spread", "rescale"),
        }
        return self.get_non_default_fields(*unused_by_kind[self.kind])


class NetworkConfig(BaseConfig):
    """The architectures of the generator (G) and the discriminator (D)."""

    # the widths of the generator's (G's) first feature map and of each block; or FILE.py:FUNCTION
    generator: Annotated[tuple[Width, ...], Field(min_length=2)] | FunctionReference
    # the width of each discriminator (D) block, with d if it downsamples; or FILE.py:FUNCTION
    discriminator: (
        Annotated[tuple[Block, ...], Field(min_length=1, max_length=64)] | FunctionReference
    )
    generator_code: str = ""
    discriminator_code: str = ""
    latent: Width = 128  # the dimension of G's latent vector
    # condition G and D on the class; auto, the default for custom images, does if they have classes
    conditional: bool | Literal["auto"] = False
    head_bias: bool = True  # whether D's last layer has a bias

    @field_validator("generator", "discriminator", mode="before")
    @classmethod
    def _reject_other_strings(cls, value: Any) -> Any:
        if isinstance(value, str) and not is_function_reference(value):
            raise ValueError("must be a list of widths, or FILE.py:FUNCTION")
        return validate_function_reference(value) if isinstance(value, str) else value

    @property
    def blocks(self) -> list[tuple[int, bool]]:
        """The width of each block of the built-in D, and whether the block downsamples."""
        return [(int(block.removesuffix("d")), block.endswith("d")) for block in self.discriminator]

    def get_identity_fields(self) -> dict[str, Any]:
        """Return the fields that affect the run ID. A custom network is identified by its code
        hash, so renaming its file preserves the ID."""
        excluded = []
        if is_function_reference(self.generator):
            excluded.append("generator")
        if is_function_reference(self.discriminator):
            excluded += ["discriminator", "head_bias"]
        return self.get_non_default_fields(*excluded)


class TrainConfig(BaseConfig):
    # the number of updates of G
    iterations: Annotated[Count, make_maximum_validator(10_000_000)] = 50_000
    batch: Annotated[Count, make_maximum_validator(8192)] = 64  # real images per update of D
    # G's batch size, as a multiple of `batch`
    g_batch_factor: Annotated[Count, make_maximum_validator(64)] = 2
    d_steps: Annotated[Count, make_maximum_validator(100)] = 5  # updates of D per iteration
    learning_rate: PositiveNumber = 2e-4  # Adam's learning rate
    d_learning_rate: PositiveNumber | None = None  # D's learning rate; `learning_rate` if unset
    betas: tuple[Fraction, Fraction] = (0.0, 0.9)  # Adam's β₁ and β₂
    # the number of final iterations over which the learning rate decays linearly to 0
    decay_iterations: Annotated[Integer, Field(ge=0)] = 50_000
    # the adversarial loss: hinge, ce, ce_minimax, lsgan, relativistic, or FILE.py:FUNCTION
    loss: Annotated[str, make_choice_validator(LOSSES)] = "hinge"
    loss_code: str = make_sparse_field("")
    # LSGAN's targets for real images, for generated images, and for G
    lsgan_targets: tuple[Number, Number, Number] = (1.0, 0.0, 1.0)
    # a list from color, translation, cutout and FILE.py:FUNCTION; true is [translation, cutout]
    augment: Augmentations = False
    augment_code: str = make_sparse_field("")
    # if set, the probability of each augmentation adapts to hold E sign(D(x)) at this value
    augment_target: Annotated[Fraction, Field(gt=0)] | None = make_sparse_field(None)
    # the number of real images in which that probability can go from 0 to 1
    augment_ramp_images: Count = make_sparse_field(500_000)
    flip: bool = False  # flip real images horizontally with probability 0.5
    dequantize: bool = False  # add U[0, 1/128] to real images
    joint_pass: bool = True  # pass real and generated images through D in one batch
    precision: Literal["fp32", "mixed"] = "fp32"  # mixed runs the blocks in bfloat16
    # the decay of an exponential moving average of G's weights, which is scored instead of G
    ema: Fraction = 0.0
    r1: NonNegativeNumber = 0.0  # γ of the R1 penalty
    r2: NonNegativeNumber = make_sparse_field(0.0)  # γ of R2, which is R1 on generated images
    lecam: NonNegativeNumber = 0.0  # λ of the LeCam penalty
    lecam_start: Annotated[Integer, Field(ge=0)] = 1_000  # the first iteration that applies LeCam
    consistency: NonNegativeNumber = 0.0  # λ of balanced consistency regularization
    penalty: FunctionList = None  # a custom term of D's loss as FILE.py:FUNCTION, or a list of them
    penalty_code: str = ""
    # the parent whose weights G and D start from: a finished run's directory, or a cell as
    # {table: NAME, AXIS: VALUE}
    init_from: ParentReference = make_sparse_field(None)
    checkpoint_every: Count = 5_000  # iterations between checkpoints; does not affect the run ID
    # minutes between checkpoints; does not affect the run ID
    checkpoint_minutes: PositiveNumber = 10.0
    log_every: Count = 100  # iterations between rows of log.csv; does not affect the run ID

    @property
    def augmentations(self) -> tuple[str, ...]:
        return PAPER_AUGMENTATIONS if self.augment is True else self.augment or ()

    @property
    def has_paired_loss(self) -> bool:
        """Whether the loss may compare the n-th real with the n-th generated image, so that G's
        update needs real images too."""
        return self.loss == "relativistic" or is_function_reference(self.loss)

    def get_identity_fields(self) -> dict[str, Any]:
        """Return the fields that affect the run ID. Code hashes identify the user functions."""
        excluded = ["checkpoint_every", "checkpoint_minutes", "log_every", "penalty", "init_from"]
        if is_function_reference(self.loss):
            excluded.append("loss")
        if not self.augment_target:
            excluded.append("augment_ramp_images")
        if self.loss != "lsgan":
            excluded.append("lsgan_targets")
        if not self.lecam:
            excluded.append("lecam_start")
        if self.d_learning_rate == self.learning_rate:
            excluded.append("d_learning_rate")
        fields = self.get_non_default_fields(*excluded)
        if self.augment_code:
            fields["augment"] = [
                "code" if is_function_reference(name) else name for name in self.augmentations
            ]
        # All decays that are at least as long as the run give the same schedule.
        return fields | {"decay_iterations": min(self.decay_iterations, self.iterations)}


class EvaluationConfig(BaseConfig):
    # the number of generated images per score
    samples: Annotated[Integer, Field(ge=2), make_maximum_validator(10_000_000)] = 50_000
    # the feature extractor: inception, timm:MODEL or random
    extractor: Annotated[str, AfterValidator(_validate_extractor)] = "inception"
    # the input size of a timm model, in pixels; its training size if unset
    size: Annotated[Integer, Field(ge=8, le=1024)] | None = None
    # the method that resizes images to the extractor's input size
    resize: Literal["clean", "tensorflow", "bilinear"] = "clean"
    # the real images to score against: the full dataset, the training images, or the reserve
    reference: Literal["all", "part", "reserve"] = "all"
    every: Count | None = None  # iterations between additional scores; does not affect the run ID
    # the path of the Inception state dict; its SHA-256 is verified, so the path affects no ID
    weights: str = "data/raw/pt_inception-2015-12-05-6726825d.pth"

    def get_metric_name(self, key: str = "fd") -> str:
        """Return a score's display name with this extractor, such as FID or FD-resnet18."""
        if self.extractor == "inception":
            return format_score_name(key, None)
        model_name = self.extractor.removeprefix("timm:").split(".")[0]
        if (model_name, self.size) == ("vit_large_patch14_dinov2", 224):  # Stein et al., 2023
            model_name = "DINOv2"
        return format_score_name(key, model_name)

    def get_feature_fields(self) -> dict[str, Any]:
        """Return the non-default fields that determine the features of an image."""
        excluded = ["samples", "reference", "every", "weights"]
        if not self.extractor.startswith("timm:"):
            excluded.append("size")
        return self.get_non_default_fields(*excluded)


class DeviceConfig(BaseConfig):
    """Where and how jobs run. These settings do not affect any ID."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"  # auto selects a GPU if there is one
    # how a training step runs; on a GPU, auto selects the fastest mode that passes validation
    execution: Execution = "auto"
    threads: Count = 1  # CPU threads per job
    runs_per_gpu: Count = 1  # concurrent jobs per GPU
    emulate_bf16: bool = False  # allow mixed precision without bfloat16 hardware, which is slow
