# The paper's main claim and protocol, in ten runs. Seeds 0 to 2 are shared with Table 3.
extends: paper
seeds: [0, 1, 2, 3, 4]

tables:
  table3:
    title: PConv against Conv
    cells:
      - layer: Conv
      - {layer: PConv, ratio: 0.1}

claims:
  - claim: PConv beats Conv
    table: table3
    cells: {layer: PConv}
    against: {layer: Conv}
