# The paper's CIFAR-10 tables at 16 px, for a CPU, on so few images that the discriminator
# memorizes them. The settings were chosen without PConv: see docs/small.md.
extends: paper
preregistration: >-
  The claims and seeds were committed before the first PConv run. The settings were chosen,
  without PConv, to show the controls.
followup: followup
device: cpu
emulate_bf16: true # for the mixed-precision row of `readings`
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
skip: [table8]

training_images: 1_000
train: {iterations: 8_000, batch: 16, g_batch_factor: 1, d_steps: 1, learning_rate: 1e-3}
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

axes:
  data:
    values:
      All: {training_images: 1_000}
      Half: {training_images: 500}
      Quarter: {training_images: 250}
  rival:
    values:
      R1: {train.r1: 0.1}
      LeCam: {train.lecam: 0.3}
      Consistency: {train.consistency: 10}

# Tables 4 and 5 have ten seeds. Other cells have ten if they share those runs, and otherwise four.
tables:
  table1: {cells: [dataset: CIFAR-10]}
  table2: {cells: [dataset: CIFAR-10]}
  table3:
    cells:
      - {layer: Conv}
      - {layer: SDrop, ratio: 0.1}
      - {layer: SDrop, ratio: [0.2, 0.3, 0.4], seeds: &four [0, 1, 2, 3]}
      - {layer: [SDrop*, SDrop†], ratio: [0.1, 0.2, 0.3, 0.4], seeds: *four}
      - {layer: PConv, ratio: 0.1}
      - {layer: PConv, ratio: [0.2, 0.3, 0.4], seeds: *four}
  table4:
    set: {} # the reserve serves as the held-out images
  table6:
    cells:
      - {layer: [Conv, PConv], loss: [Cross-entropy, LSGAN], seeds: *four}
      - {layer: [Conv, PConv], loss: Hinge}
  table7:
    title: A class-conditional GAN
    cells:
      - {model: cGAN, dataset: CIFAR-10, layer: [Conv, PConv], seeds: *four}
  data_sizes:
    memorization: true
    cells:
      - {layer: [Conv, PConv], images: [250, 500, 1_000]}
      - {layer: [Conv, PConv], images: [2_000, 4_000, 8_000, 16_000], seeds: *four}
  rivals:
    title: PConv, which was not tuned, beside other regularisers
    note: R1, LeCam and consistency each have the best of three strengths, chosen on other seeds.
    set: {training_images: 250}
    cells:
      - {rival: No rival, layer: [Conv, PConv]}
      - {rival: [R1, LeCam, Consistency, DiffAugment], layer: [Conv, PConv], seeds: *four}
  readings:
    cells:
      - reading: [Conv, PConv]
      - seeds: *four
        reading:
          - PConv, one mask a batch
          - PConv, one k a channel
          - PConv, k up to 2
          - PConv, shortcuts too
          - PConv, rescaled
          - PConv, mixed precision
      - reading: SDrop
      - {reading: ["SDrop, rescaled"], seeds: *four}
