# From LIMUC to a scorer. Paths start at the folder where the command runs.
out: runs/ucmayo/scorer  # `ucmayo score` looks here when no model is named
data:
  - path: data/limuc
folds: 0  # 5 adds cross-validation by patient, at five more trainings
learning_curve: []  # such as [0.1, 0.3, 1.0]

informative:
  backbone: inception_v3.tv_in1k
  examples: both  # degraded stills, and real quality labels if the data has any
  balance: 1
  calibrate: true
  freeze_before: Mixed_6a
  augment: {brightness: 0.15}
  train:
    steps: 1500
    batch_size: 32
    lr: 0.001
    backbone_lr_factor: 0.1
    weight_decay: 0.01
    warmup_steps: 50
    validate_every: 500

mayo:
  backbone: inception_v3.tv_in1k
  loss: class_distance
  distance_power: 2
  balance: 0.5
  calibrate: true
  augment: {brightness: 0.15}
  train:
    steps: 6000
    batch_size: 32
    lr: 0.001
    backbone_lr_factor: 0.2
    weight_decay: 0.01
    warmup_steps: 200
    validate_every: 500
