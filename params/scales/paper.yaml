# The paper's protocol. docs/method.md lists the settings that are our assumptions.
seeds: [0, 1, 2]
device: cuda # auto | cpu | cuda | mps
execution: auto # auto | compiled | graph | eager
threads: 1 # CPU threads per job
runs_per_gpu: 1
emulate_bf16: false # true lets `precision: mixed` run, slowly, without bfloat16 hardware
skip: [readings, rivals, data_sizes] # tables that all.md excludes
dataset: cifar10 # for tables that set no dataset

layer:
  kind: pconv
  ratio: 0.1
  per: sample # or: batch
  factor: shared # or: channel
  factor_range: [0, 1]
  rescale: false
  shortcuts: false
  image: false
  ratio_spread: 0.1 # only for SDrop*
  gaussian: variance # only for SDrop†; or: std

network:
  head_bias: true

train:
  iterations: 50_000
  batch: 64
  g_batch_factor: 2
  d_steps: 5
  learning_rate: 2e-4
  betas: [0, 0.9]
  decay_iterations: 50_000
  loss: hinge # or: ce, ce_minimax, lsgan
  lsgan_targets: [1, 0, 1] # for real images, generated images, and the generator
  augment: false # true is [translation, cutout]; the list may also contain color
  dequantize: false
  joint_pass: true
  precision: fp32 # or: mixed
  checkpoint_every: 5_000
  checkpoint_minutes: 10
  log_every: 100

evaluate:
  samples: 50_000
  extractor: inception # or: timm:<model>, random
  resize: tensorflow # as in the original FID code; or: clean, bilinear
  reference: all # or: part, reserve
  weights: data/raw/pt_inception-2015-12-05-6726825d.pth

# By image size. The generator lists its width at 4×4, then the width of each block. The
# discriminator lists the width of each block, with the suffix d if the block downsamples.
networks:
  32:
    generator: [256, 256, 256, 256]
    discriminator: [128d, 128d, 128, 128]
  64:
    generator: [1024, 512, 256, 128, 64]
    discriminator: [64d, 128d, 256d, 512d, 1024d]
  128:
    generator: [1024, 1024, 512, 256, 128, 64]
    discriminator: [64d, 128d, 256d, 512d, 1024d, 1024]
  256:
    generator: [512, 512, 256, 256, 128, 64, 32]
    discriminator: [32d, 64d, 128d, 256d, 256d, 512d, 512]
  512:
    generator: [512, 512, 256, 256, 128, 64, 32, 16]
    discriminator: [16d, 32d, 64d, 128d, 256d, 256d, 512d, 512]

datasets:
  celeba:
    train: {iterations: 100_000}
  lsun:
    train: {iterations: 100_000}
  tiny_imagenet:
    train: {iterations: 450_000, batch: 32}
  celebahq256:
    train: {iterations: 100_000, batch: 16}
    evaluate: {samples: 30_000}
  celebahq512:
    train: {iterations: 100_000, batch: 16}
    evaluate: {samples: 30_000}
