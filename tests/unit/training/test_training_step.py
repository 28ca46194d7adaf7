"""Properties of the eager training step."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pconv.config.paper_protocol import PAPER_PROTOCOLS
from pconv.config.schema import CODE_HASH_KEYS, LAYER_KINDS, LayerConfig, TrainConfig
from pconv.training import optimizer
from tests.support import reference_networks
from tests.support.factories import make_run_config, make_trainer_and_sampler
from tests.support.operation_counter import count_step_operations

ALTERNATIVE_SETTINGS = {
    "layer.ratio": 0.4, "layer.per": "batch", "layer.factor": "channel",
    "layer.factor_range": (0.5, 2), "layer.rescale": True, "layer.ratio_spread": 0.3,
    "layer.gaussian": "std", "layer.shortcuts": True, "layer.image": True,
    "train.iterations": 7, "train.batch": 2, "train.g_batch_factor": 1, "train.d_steps": 1,
    "train.learning_rate": 0.1, "train.d_learning_rate": 2e-4, "train.betas": (0.5, 0.5),
    "train.decay_iterations": 99, "train.lsgan_targets": (0, 1, 2), "train.augment": True,
    "train.flip": True, "train.dequantize": True, "train.joint_pass": False,
    "train.precision": "mixed", "train.ema": 0.5, "train.r1": 1, "train.lecam": 1,
    "train.lecam_start": 1, "train.consistency": 1, "train.checkpoint_every": 1,
    "train.checkpoint_minutes": 1, "train.log_every": 1, "train.r2": 1,
    "train.augment_target": 0.5, "train.augment_ramp_images": 10,
}  # fmt: skip


def step_optimizer(adam, loss, learning_rate):
    adam.param_groups[0]["lr"] = learning_rate
    adam.zero_grad()
    loss.backward()
    adam.step()


@pytest.mark.parametrize("joint_pass", [True, False])
@pytest.mark.parametrize("class_count", [0, 2])
def test_steps_equal_reference_loop_on_same_inputs(class_count, joint_pass, float64):
    run_config = make_run_config(layer={"ratio": 0.3}, joint_pass=joint_pass, d_learning_rate=1e-3)
    trainer, sampler = make_trainer_and_sampler(run_config, class_count)
    g, d = copy.deepcopy(trainer.generator), copy.deepcopy(trainer.discriminator)
    g_adam = torch.optim.Adam(g.parameters(), betas=(0.0, 0.9))
    d_adam = torch.optim.Adam(d.parameters(), betas=(0.0, 0.9))
    pass_count = 1 if joint_pass else 2

    for step_index in range(3):
        inputs, decay = sampler.sample(step_index), (6 - step_index) / 6
        *d_updates, g_update = inputs.split_updates(run_config.train)
        for update in d_updates:
            fake = reference_networks.generate(g, update.noise, update.labels[4:]).detach()
            tensors = torch.cat([update.real, fake]), update.labels, update.masks
            passes = zip(*(tensor.chunk(pass_count) for tensor in tensors), strict=True)
            scores = torch.cat([reference_networks.discriminate(d, *batch) for batch in passes])
            loss = (1 - scores[:4]).relu().mean() + (1 + scores[4:]).relu().mean()
            step_optimizer(d_adam, loss, 1e-3 * decay)
        fake = reference_networks.generate(g, g_update.noise, g_update.labels)
        loss = -reference_networks.discriminate(d, fake, g_update.labels, g_update.masks).mean()
        step_optimizer(g_adam, loss, 2e-4 * decay)
        assert trainer.train_step(inputs)[1] == pytest.approx(loss.item(), abs=1e-10)
    actual = [*trainer.generator.parameters(), *trainer.discriminator.parameters()]
    torch.testing.assert_close(actual, [*g.parameters(), *d.parameters()], rtol=0, atol=1e-9)


@pytest.mark.parametrize("joint_pass", [True, False])
def test_relativistic_steps_equal_reference_loop_on_same_inputs(joint_pass, float64):
    run_config = make_run_config(loss="relativistic", joint_pass=joint_pass, decay_iterations=0)
    trainer, sampler = make_trainer_and_sampler(run_config, 2)
    g, d = copy.deepcopy(trainer.generator), copy.deepcopy(trainer.discriminator)
    g_adam = torch.optim.Adam(g.parameters(), betas=(0.0, 0.9))
    d_adam = torch.optim.Adam(d.parameters(), betas=(0.0, 0.9))

    def score_pairs(update):
        fake = reference_networks.generate(g, update.noise, update.labels.chunk(2)[0])
        tensors = torch.cat([update.real, fake]), update.labels, update.masks
        passes = zip(*(tensor.chunk(1 if joint_pass else 2) for tensor in tensors), strict=True)
        return torch.cat([reference_networks.discriminate(d, *batch) for batch in passes]).chunk(2)

    for step_index in range(2):
        inputs, d_metrics = sampler.sample(step_index), []
        *d_updates, g_update = inputs.split_updates(run_config.train)
        for real, fake in map(score_pairs, d_updates):
            loss = -(real - fake).sigmoid().log().mean()
            d_metrics.append([loss, real.mean(), fake.mean(), (real - fake).sign().mean()])
            step_optimizer(d_adam, loss, 2e-4)
        real, fake = score_pairs(g_update)
        g_loss = -(fake - real).sigmoid().log().mean()
        step_optimizer(g_adam, g_loss, 2e-4)
        d_loss, *d_outputs = torch.tensor([[x.item() for x in row] for row in d_metrics]).mean(0)
        expected = torch.stack([d_loss, g_loss, *d_outputs])
        torch.testing.assert_close(trainer.train_step(inputs), expected, rtol=0, atol=1e-9)
    actual = [*trainer.generator.parameters(), *trainer.discriminator.parameters()]
    torch.testing.assert_close(actual, [*g.parameters(), *d.parameters()], rtol=0, atol=1e-9)


@pytest.mark.parametrize("precision", ["fp32", "mixed"])
@pytest.mark.parametrize("kind", LAYER_KINDS)
def test_step_does_not_synchronize_or_use_cpu_tensors(kind, precision, monkeypatch):
    """The meta device has no values to read, and raises if it is mixed with the CPU."""

    def check_adam_arguments(params, grads, lr, **_):
        """The meta device has no fused Adam. CUDA's needs gradients in their weights' layout."""
        assert lr.is_meta
        assert lr.dtype == torch.float32
        for parameter, gradient in zip(params, grads, strict=True):
            assert gradient.squeeze().stride() == parameter.squeeze().stride()

    monkeypatch.setattr(optimizer, "adam", check_adam_arguments)
    regularizers = dict.fromkeys(["r1", "r2", "consistency", "lecam", "ema", "augment_target"], 0.5)
    layer = {"kind": kind, "rescale": True}
    run_config = make_run_config(
        layer=layer, augment=True, precision=precision, flip=True, **regularizers
    )
    trainer, sampler = make_trainer_and_sampler(run_config, 2, "meta")
    assert trainer.train_step(sampler.sample(0)).is_meta
    assert all(tensor.is_meta for tensor in trainer.state_dict().values())


def test_mixed_precision_approximates_fp32_with_float32_state():
    losses = []
    for precision in ("fp32", "mixed"):
        trainer, sampler = make_trainer_and_sampler(make_run_config(precision=precision), 2)
        losses.append(trainer.train_step(sampler.sample(0))[:2])
        dtypes = {tensor.dtype for tensor in trainer.state_dict().values()}
        assert dtypes <= {torch.float32, torch.int64}
    assert not torch.equal(*losses)
    torch.testing.assert_close(*losses, rtol=0.05, atol=0.05)


def test_pconv_adds_few_operations_to_paper_step():
    run_config = PAPER_PROTOCOLS["cifar10"].build_run_spec().run
    baseline_count = count_step_operations(run_config.with_settings({"layer.kind": "none"}))
    pconv_count = count_step_operations(run_config.with_settings({"layer.kind": "pconv"}))
    assert baseline_count < pconv_count <= min(1900, 1.1 * baseline_count)


def test_alternative_settings_cover_every_field():
    keys = {f"layer.{name}" for name in LayerConfig.model_fields}
    keys |= {f"train.{name}" for name in TrainConfig.model_fields}
    parametrized_keys = {"layer.kind", "train.loss"}
    file_keys = {"train.penalty", "train.init_from", *CODE_HASH_KEYS.values()} & keys
    assert keys == ALTERNATIVE_SETTINGS.keys() | parametrized_keys | file_keys


@given(
    st.sampled_from(LAYER_KINDS),
    st.sampled_from(["hinge", "lsgan"]),
    st.sets(st.sampled_from(sorted(ALTERNATIVE_SETTINGS)), max_size=1),
)
def test_settings_that_do_not_affect_run_id_do_not_affect_training(kind, loss, changed_keys):
    overrides = {key: ALTERNATIVE_SETTINGS[key] for key in changed_keys}
    run_config = make_run_config(layer={"kind": kind}, loss=loss).with_settings(overrides)
    ignored_settings = {
        key: value
        for key, value in ALTERNATIVE_SETTINGS.items()
        if run_config.with_settings({key: value}).id == run_config.id
    }
    states = []
    for config in (run_config, run_config.with_settings(ignored_settings)):
        trainer, sampler = make_trainer_and_sampler(config)
        trainer.train_step(sampler.sample(1))
        states.append(trainer.state_dict())
    torch.testing.assert_close(*states, rtol=0, atol=0)
