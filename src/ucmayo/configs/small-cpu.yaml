# A few hundred stills on a processor: early blocks frozen, and short runs.
# The figures in docs/colitis-results.md come from this file.
out: runs/ucmayo/scorer  # `ucmayo score` looks here when no model is named
data:
  - path: data/mayo-stills
folds: 0

informative:
  backbone: inception_v3.tv_in1k
  balance: 1
  calibrate: true
  freeze_before: Mixed_6a
  augment: {brightness: 0.15}
  train:
    steps: 150
    batch_size: 16
    lr: 0.001
    backbone_lr_factor: 0.1
    weight_decay: 0.01
    warmup_steps: 10
    validate_every: 150

mayo:
  backbone: inception_v3.tv_in1k
  loss: class_distance
  balance: 0.75
  calibrate: true
  freeze_before: Mixed_7a
  augment: {brightness: 0.15}
  train:
    steps: 100
    batch_size: 16
    lr: 0.001
    backbone_lr_factor: 0.3
    weight_decay: 0.01
    warmup_steps: 10
    validate_every: 100  # a few dozen validation stills are too few to choose a step
