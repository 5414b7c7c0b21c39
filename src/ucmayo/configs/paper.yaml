# The recipe of Yao et al. (2021). They give no batch size, length or augmentation ranges.
out: runs/ucmayo/scorer  # `ucmayo score` looks here when no model is named
data:
  - path: data/limuc
  # The paper labelled video frames as informative or not. Add yours, and set `examples: real`:
  # - path: data/frame-labels.csv
folds: 5
share: own  # the paper's score rule

informative:
  backbone: inception_v3.tv_in1k
  size: 256
  examples: both
  augment: {rotation_degrees: 180, zoom: 0.2, shear: 0.1, flips: true}
  train: {optimizer: adam, lr: 0.000001, schedule: constant, steps: 20000, batch_size: 32, validate_every: 1000}

mayo:
  backbone: inception_v3.tv_in1k
  size: 256
  loss: cross_entropy
  augment: {rotation_degrees: 180, zoom: 0.2, shear: 0.1, flips: true}
  train: {optimizer: adam, lr: 0.000001, schedule: constant, steps: 20000, batch_size: 32, validate_every: 1000}
