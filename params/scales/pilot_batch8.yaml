# A candidate schedule for a CPU scale, tested only on Conv and augmentation. docs/small.md has
# the selection rule. No result uses these seeds.
extends: paper
device: cpu
seeds: [100, 101, 102]
skip: [table1, table2, table3, table4, table5, table6, table7, table8, readings, rivals]

train: {iterations: 6_000, batch: 8, g_batch_factor: 1, d_steps: 2, learning_rate: 1e-3}
evaluate:
  samples: 2_000
  extractor: timm:resnet18.a1_in1k
  size: 64
  resize: clean
  reference: reserve

networks:
  16: {generator: [24, 24, 24], discriminator: [48d, 48d, 48]}

datasets:
  cifar10: {subset: cifar10_reserved}

tables:
  data_sizes:
    title: The controls in a pilot
    cells:
      - {layer: Conv, images: [1_000, 250]}
      - {layer: Conv + DA, images: 250}
    rows: [metric]
    columns: [layer, images]
    metrics: [fd, recall]
    memorization: true
