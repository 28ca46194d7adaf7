# Selects the length of the follow-up's long runs, on Conv alone. No result uses these seeds.
#
# The rule: of 2, 3 and 4 times `small`'s 8,000 iterations, select the shortest at which Conv's mean
# AUC on 1,000 images exceeds 0.9, or else the longest. AUC grows with training, so 3 times is tried
# first, and 2 times only if that passes.
extends: small
title: How long must Conv train to memorize 1,000 images?
seeds: [200, 201, 202]
datasets:
  cifar10: {subset: cifar10_redrawn}

tables:
  lengths:
    memorization: true
    cells: [{layer: Conv, train.iterations: [16_000, 24_000]}]
    rows: [metric]
