# Table definitions. A new table needs no code. docs/tables.md explains each key.
axes:
  layer:
    title: Layer
    setting: layer.kind # for values without a name below, such as ideas.py:jitter
    values:
      Conv: {layer.kind: none}
      Conv + DA: {layer.kind: none, train.augment: true}
      SDrop: {layer.kind: sdrop}
      SDrop*: {layer.kind: sdrop_random}
      SDrop†: {layer.kind: sdrop_gaussian}
      PConv: {layer.kind: pconv}
  reading:
    title: Reading
    values:
      Conv: {layer.kind: none}
      PConv: {}
      PConv, one mask a batch: {layer.per: batch}
      PConv, one k a channel: {layer.factor: channel}
      PConv, k up to 2: {layer.factor_range: [0, 2]}
      PConv, shortcuts too: {layer.shortcuts: true}
      PConv, rescaled: {layer.rescale: true}
      PConv, mixed precision: {train.precision: mixed}
      SDrop: {layer.kind: sdrop}
      SDrop, rescaled: {layer.kind: sdrop, layer.rescale: true}
  ratio:
    title: λ_R
    setting: layer.ratio
  data:
    title: Training data
    values:
      All: {part: all}
      Half: {part: half}
      Quarter: {part: quarter}
  images:
    title: Training images
    setting: training_images
  rival:
    title: Regulariser
    values: # each at the strength that its authors usually use
      No rival: {}
      R1: {train.r1: 0.01}
      LeCam: {train.lecam: 0.3}
      Consistency: {train.consistency: 10}
      DiffAugment: {train.augment: [color, translation, cutout]}
      Adaptive DiffAugment: {train.augment: [color, translation, cutout], train.augment_target: 0.6}
      R3GAN loss: {train.loss: relativistic, train.r1: 0.05, train.r2: 0.05}
  r1: # this axis and the next two are for tuning a regularizer's strength
    title: R1
    setting: train.r1
  lecam:
    title: LeCam
    setting: train.lecam
  consistency:
    title: Consistency
    setting: train.consistency
  loss:
    title: Loss
    values:
      Cross-entropy: {train.loss: ce}
      LSGAN: {train.loss: lsgan}
      Hinge: {train.loss: hinge}
      Relativistic: {train.loss: relativistic}
  model:
    title: Model
    values:
      GAN: {network.conditional: false}
      cGAN: {network.conditional: true}
  dataset:
    title: Dataset
    values:
      CIFAR-10: {dataset: cifar10}
      CelebA: {dataset: celeba}
      LSUN: {dataset: lsun}
      tiny-ImageNet: {dataset: tiny_imagenet}
      CelebA-HQ 256: {dataset: celebahq256}
      CelebA-HQ 512: {dataset: celebahq512}

tables:
  table1:
    title: The generator
    network: generator
    cells: &each_size
      - dataset: [CIFAR-10, CelebA, tiny-ImageNet, CelebA-HQ 256, CelebA-HQ 512]
    rows: []
    columns: [dataset]

  table2:
    title: The discriminator
    network: discriminator
    cells: *each_size
    rows: []
    columns: [dataset]

  table3:
    title: PConv against spatial dropout
    cells:
      - layer: Conv
      - layer: [SDrop, SDrop*, SDrop†, PConv]
        ratio: [0.1, 0.2, 0.3, 0.4]
    columns: [ratio]

  table4:
    title: Memorization in the discriminator
    set: {part: train}
    memorization: true
    cells:
      - layer: [Conv, SDrop, PConv]
    rows: [metric]
    columns: [layer]

  table5:
    title: Less data, and differentiable augmentation (DA)
    cells:
      - layer: [Conv, Conv + DA, PConv]
        data: [All, Half, Quarter]
    columns: [data]

  table6:
    title: Adversarial losses
    cells:
      - layer: [Conv, PConv]
        loss: [Cross-entropy, LSGAN, Hinge]
    columns: [loss]

  table7:
    title: Four datasets, with and without classes
    cells:
      - model: GAN
        dataset: [CIFAR-10, CelebA, LSUN, tiny-ImageNet]
        layer: [Conv, PConv]
      - model: cGAN
        dataset: [CIFAR-10, LSUN, tiny-ImageNet]
        layer: [Conv, PConv]
    rows: [model, layer]
    columns: [dataset]

  table8:
    title: High resolution
    cells:
      - dataset: [CelebA-HQ 256, CelebA-HQ 512]
        layer: [Conv, PConv]
    columns: [dataset]

  # Not in the paper: does the conclusion depend on our interpretation of the layer?
  readings:
    title: Other readings of the layer
    cells:
      - reading:
          - Conv
          - PConv
          - PConv, one mask a batch
          - PConv, one k a channel
          - PConv, k up to 2
          - PConv, shortcuts too
          - PConv, rescaled
          - PConv, mixed precision
          - SDrop
          - SDrop, rescaled
    rows: [reading]
    compare: reading
    metrics: [fd, kid, precision, recall]

  # Not in the paper: does PConv improve on the common regularizers?
  rivals:
    title: PConv beside other regularisers
    cells:
      - rival: [No rival, R1, LeCam, Consistency, DiffAugment]
        layer: [Conv, PConv]
    rows: [rival]
    columns: [layer]

  # Not in the paper: at which dataset sizes does PConv help?
  data_sizes:
    title: Fewer training images
    cells:
      - layer: [Conv, PConv]
        images: [1_000, 2_500, 5_000, 10_000, 25_000]
    columns: [images]
