# The other candidate schedule: one discriminator step, on a larger batch. See pilot_batch8.yaml.
extends: pilot_batch8
train: {iterations: 8_000, batch: 16, d_steps: 1}

# This schedule was selected, so the regularizers' strengths are tuned on it, in factors of ten.
skip: [table1, table2, table3, table4, table5, table6, table7, table8, readings]
tables:
  rivals:
    title: The rivals' strengths in a pilot
    set: {layer.kind: none, training_images: 250}
    cells:
      - r1: [0.01, 0.1, 1]
      - lecam: [0.03, 0.3, 3]
      - consistency: [1, 10, 100]
    rows: [r1, lecam, consistency]
    columns: []
