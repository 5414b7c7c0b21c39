# Fine-tunes the starter model on your own videos, with one round of hard-negative mining.
out: runs/fine-tune
data:
  train: [{path: data/my-videos, split: train}]
  val: [{path: data/my-videos, split: val}]
  negatives: 10000
  negative_share: 0.4
init: starter
freeze: {up_to_stride: 4, depthwise: true}
augment:
  transpose: true
  crop_area: [0.6, 1]
  crop_aspect: [0.75, 1.4]
  zoom: [0.8, 1.35]
  colour: 0.8
  degrade: 0.4
loss: {kind: quality}
train:
  steps: 1000
  batch_size: 16
  lr: 0.0005
  backbone_lr_factor: 0.25
  weight_decay: 0.05
  warmup_steps: 50
  clip_norm: 5
  average_decay: 0.995
  validate_every: 250
mining: {rounds: 1, add: 10000, spacing_s: 0.2}
