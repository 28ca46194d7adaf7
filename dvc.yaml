# Builds the dataset subsets, with two stages per entry of params/datasets.yaml. No stage trains.
# Outputs have `persist: true`, because subsets must be retained when their source is deleted.
vars:
  - params/datasets.yaml

stages:
  # Fingerprints the file metadata and the dataset's settings. DVC would hash all 168 GB of LSUN.
  source:
    foreach: ${datasets}
    do:
      cmd: pconv job source
      always_changed: true
      outs:
        - data/sources/${key}.json:
            persist: true

  # Builds the full subset and, unless `parts` is false, the train, heldout, half and quarter splits.
  subset:
    foreach: ${datasets}
    do:
      cmd: pconv job subset
      deps:
        - data/sources/${key}.json
      outs:
        - data/subsets/${key}:
            persist: true

  # Lists the built datasets, and how to obtain the missing ones.
  summary:
    cmd: pconv job summary
    always_changed: true
