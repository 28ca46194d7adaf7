# The first result, which `make demo` builds: two cells of the demo's Table 3, with the same runs.
extends: demo

claims:
  - {claim: PConv beats Conv, table: table3, cells: {layer: PConv}, against: {layer: Conv}}

tables:
  table3:
    cells: [{layer: Conv}, {layer: PConv, ratio: 0.1}]
