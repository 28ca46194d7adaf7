# Tests three findings that were selected after `small` had run. docs/small.md has the expected power.
extends: small
title: When does PConv help?
preregistration: >-
  Its claims and ten unused seeds were committed before its first PConv run, on another draw of the
  images.
seeds: [1000, 1001, 1002, 1003, 1004, 1005, 1006, 1007, 1008, 1009]
datasets:
  cifar10: {subset: cifar10_redrawn}

axes:
  layer:
    values:
      Rescaled SDrop: {layer.kind: sdrop, layer.rescale: true}

tables:
  few_images:
    title: 250 images, at λ_R = 0.1
    set: {training_images: 250, layer.ratio: 0.1}
    memorization: true
    cells: [layer: [Conv, Rescaled SDrop, PConv]]
    rows: [metric]
  high_ratio:
    title: 1,000 images, at λ_R = 0.4
    set: {training_images: 1_000, layer.ratio: 0.4}
    cells: [layer: [Rescaled SDrop, PConv]]
  long_training:
    title: 1,000 images, at λ_R = 0.1, with longer training
    set: {training_images: 1_000, layer.ratio: 0.1, train.iterations: 24_000} # see pilot_length
    memorization: true
    cells: [layer: [Conv, PConv]]
    rows: [metric]

claims:
  - claim: PConv at 0.1 beats Conv on 250 images
    table: few_images
    cells: {layer: PConv}
    against: {layer: Conv}
  - claim: PConv at 0.1 beats rescaled SDrop on 250 images
    table: few_images
    cells: {layer: PConv}
    against: {layer: Rescaled SDrop}
  - claim: PConv at 0.4 beats rescaled SDrop on 1,000 images
    table: high_ratio
    cells: {layer: PConv}
    against: {layer: Rescaled SDrop}
  - claim: PConv at 0.1 beats Conv on 1,000 images with longer training
    table: long_training
    cells: {layer: PConv}
    against: {layer: Conv}
