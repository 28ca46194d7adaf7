# Every table in minutes on a CPU, on Fashion-MNIST. It exercises the pipeline, and tests no claim.
extends: paper
device: cpu

train: {iterations: 600, batch: 32, g_batch_factor: 1, d_steps: 1, learning_rate: 3e-3}
train.lecam_start: 100
evaluate: {samples: 1_000, extractor: "timm:resnet18.a1_in1k", size: 64, resize: clean}

networks:
  8: {generator: [16, 16], discriminator: [16d, 16]}
  16: {generator: [16, 16, 16], discriminator: [16d, 16d, 16]}
  20: {generator: [16, 16, 16], discriminator: [16d, 16d, 16]}
  28: {generator: [16, 16, 8], discriminator: [8d, 16d, 16]}
  32: {generator: [16, 16, 16, 16], discriminator: [16d, 16d, 16d, 16]}
  64: {generator: [32, 32, 16, 16, 8], discriminator: [8d, 16d, 16d, 32d, 32]}

datasets:
  cifar10: {subset: fashion}
  celeba: {subset: fashion_tops}
  lsun: {subset: fashion_shoes}
  tiny_imagenet: {subset: fashion_others}
  celebahq256: {subset: fashion20}
  celebahq512: {subset: fashion28}

tables:
  table3:
    cells:
      - layer: Conv
      - layer: [SDrop, SDrop*, SDrop†, PConv]
        ratio: [0.1, 0.4]
  data_sizes:
    cells:
      - layer: [Conv, PConv]
        images: [100, 500, 2_500]
