# The paper's claims, as comparisons of cells. docs/verdicts.md explains each key.
claims:
  - claim: PConv beats Conv
    table: table3
    cells: {layer: PConv}
    against: {layer: Conv}

  - claim: PConv beats each SDrop at the same λ_R
    table: table3
    cells: {layer: PConv}
    against: {layer: [SDrop, SDrop*, SDrop†]}

  - claim: PConv loses less than SDrop as λ_R grows
    table: table3
    cells: {layer: PConv, ratio: largest}
    against: {layer: SDrop}
    change_from: {ratio: smallest}

  - claim: PConv scores alike at λ_R 0.1 and 0.2
    table: table3
    cells: {layer: PConv, ratio: 0.2}
    against: {ratio: 0.1}
    expect: alike
    margin: 0.05

  - claim: SDrop and SDrop* get worse as λ_R grows
    table: table3
    cells: {layer: [SDrop, SDrop*], ratio: largest}
    against: {ratio: smallest}
    expect: higher

  - claim: SDrop† beats SDrop at the largest λ_R
    table: table3
    cells: {layer: SDrop†, ratio: largest}
    against: {layer: SDrop}

  - claim: PConv narrows the gap
    table: table4
    metric: gap
    cells: {layer: PConv}
    against: {layer: Conv}

  - claim: SDrop narrows the gap further
    table: table4
    metric: gap
    cells: {layer: SDrop}
    against: {layer: PConv}

  # The three controls: effects known from other work. A scale that deviates from the paper's
  # protocol can test the paper only if it reproduces all of them.
  - claim: Conv's discriminator memorizes
    control: true
    table: table4
    metric: auc
    cells: {layer: Conv}
    against: 0.5
    expect: higher

  - claim: Conv gets worse with less data
    control: true
    table: table5
    cells: {layer: Conv, data: [Half, Quarter]}
    against: {data: All}
    expect: higher

  - claim: Augmentation helps Conv on a quarter
    control: true
    table: table5
    cells: {layer: Conv + DA, data: Quarter}
    against: {layer: Conv}

  - claim: PConv beats Conv, augmented or not
    table: table5
    cells: {layer: PConv}
    against: {layer: [Conv, Conv + DA]}

  - claim: PConv beats Conv under each loss
    table: table6
    cells: {layer: PConv}
    against: {layer: Conv}

  - claim: PConv beats Conv on each dataset
    table: table7
    cells: {layer: PConv}
    against: {layer: Conv}

  - claim: PConv beats Conv at high resolution
    table: table8
    cells: {layer: PConv}
    against: {layer: Conv}

# Published values, which tables show next to the measured ones. `source` is required; `std` is not.
published:
  - table: table7
    cells: {dataset: tiny-ImageNet, layer: Conv}
    fid: 58.59
    source: &abstract arXiv 2101.10841v1, abstract, which does not say whether the model is conditional
  - table: table7
    cells: {dataset: tiny-ImageNet, layer: PConv}
    fid: 50.42
    source: *abstract
