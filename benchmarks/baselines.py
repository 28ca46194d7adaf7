"""The baseline implementations, each in its own process: python -m benchmarks.baselines NAME …"""

import importlib
import importlib.util
import itertools
import sys
from collections.abc import Callable
from pathlib import Path
from unittest.mock import Mock

import torch
lazy import timm
lazy from cleanfid import fid
lazy from torchvision import datasets, transforms
lazy from torchvision.transforms.functional import center_crop

lazy from pconv import cli
lazy from pconv.nn.discriminator import Discriminator
lazy from pconv.nn.generator import Generator
lazy from tests.support import reference_networks

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def build_mimicry_step(
    image_size: int, batch_size: int, class_count: int, **adam_options: bool
) -> Callable[[], torch.Tensor]:
    """Return a training step with torch-mimicry's networks and `train_step` methods, and with G's
    batch doubled as in the paper."""
    for name in ("torch_mimicry", "torch_mimicry.nets"):  # their __init__ imports TensorFlow
        if name not in sys.modules:
            sys.modules[name] = importlib.util.module_from_spec(importlib.util.find_spec(name))
    family, prefix = ("cgan_pd", "CGANPD") if class_count else ("sngan", "SNGAN")
    module = importlib.import_module(f"torch_mimicry.nets.{family}.{family}_{image_size}")
    options = {"num_classes": class_count} if class_count else {}
    width = 128 if image_size == 32 else 1024  # its conditional 128 px D is narrower by default
    g = getattr(module, f"{prefix}Generator{image_size}")(**options).to(DEVICE)
    d = getattr(module, f"{prefix}Discriminator{image_size}")(ndf=width, **options).to(DEVICE)
    g_adam = torch.optim.Adam(g.parameters(), 2e-4, (0.0, 0.9), **adam_options)
    d_adam = torch.optim.Adam(d.parameters(), 2e-4, (0.0, 0.9), **adam_options)

    def make_batch(image_count: int) -> tuple[torch.Tensor, torch.Tensor]:
        images = torch.rand(image_count, 3, image_size, image_size, device=DEVICE) * 2 - 1
        return images, torch.randint(max(1, class_count), (image_count,), device=DEVICE)

    d_batch, g_batch = make_batch(batch_size), make_batch(2 * batch_size)

    def run_step() -> torch.Tensor:
        for _ in range(5):
            d.train_step(real_batch=d_batch, netG=g, optD=d_adam, log_data=Mock(), device=DEVICE)
        g.train_step(real_batch=g_batch, netD=d, optG=g_adam, log_data=Mock(), device=DEVICE)
        return d_batch[1]  # reading it synchronizes the GPU

    return run_step


def train_mimicry(
    image_size: str, batch_size: str, class_count: str, log_interval: str, _: str, directory: str
) -> None:
    """Train until killed, and write the rows of log.csv that `pconv train` would. The last two
    arguments are `--out DIRECTORY`."""
    run_step = build_mimicry_step(int(image_size), int(batch_size), int(class_count))
    with Path(directory, "log.csv").open("w", buffering=1) as log_file:
        print("iteration", file=log_file)
        for iteration in itertools.count(1):
            run_step()
            if iteration == 1 or iteration % int(log_interval) == 0:
                torch.zeros(1, device=DEVICE).item()  # synchronizes the GPU
                print(iteration, file=log_file)


def run_with_reference_networks(*arguments: str) -> None:
    """Run a `pconv` command with the tests' unoptimized forward passes."""
    Generator.forward = reference_networks.generate
    Discriminator.forward = reference_networks.discriminate
    cli.app(list(arguments))


def run_clean_fid(real_directory: str, fake_directory: str, model_name: str) -> None:
    """Print the distance that clean-fid's pipeline computes with a timm model."""
    model = timm.create_model(model_name, pretrained=True, num_classes=0).eval().to(DEVICE)
    mean = 255 * torch.tensor(model.pretrained_cfg["mean"], device=DEVICE)[:, None, None]
    std = 255 * torch.tensor(model.pretrained_cfg["std"], device=DEVICE)[:, None, None]
    distance = fid.compute_fid(
        real_directory,
        fake_directory,
        custom_feat_extractor=lambda images: model((images - mean) / std),
        device=DEVICE,
        verbose=False,
        num_workers=2,
    )
    print(distance)


def read_image_folder(source_directory: str, image_size: str) -> None:
    """Read all images with torchvision's loader in one process, with pconv's crop and filter."""
    steps = [
        lambda image: center_crop(image, min(image.size)),
        transforms.Resize(int(image_size), transforms.InterpolationMode.BICUBIC),
        transforms.PILToTensor(),
    ]
    for _ in datasets.ImageFolder(source_directory, transforms.Compose(steps)):
        pass


BASELINES = {
    "mimicry": train_mimicry,
    "reference_networks": run_with_reference_networks,
    "clean_fid": run_clean_fid,
    "image_folder": read_image_folder,
}

if __name__ == "__main__":
    BASELINES[sys.argv[1]](*sys.argv[2:])
