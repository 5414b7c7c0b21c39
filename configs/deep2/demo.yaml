# The detector of `deep2 demo`: a tiny network, trained from scratch on phantom video.
out: runs/phantom
data:
  train: [data/phantom]
  val: [data/phantom]
  negatives: 2500
  negative_share: 0.4
  val_frames: 500
model:
  backbone: test_resnet
  size: 128
  strides: [8, 16, 32]
  channels: 32
  head_depth: 1
  anchor_scales: [3]
  anchor_ratios: [1]
init: random
augment: {transpose: true, crop_aspect: [0.9, 1.4]}
loss: {kind: quality}
train:
  steps: 550
  batch_size: 16
  lr: 0.004
  weight_decay: 0.05
  warmup_steps: 50
  clip_norm: 5
  validate_every: 275
  checkpoint_every: 250
# Tighter than the default budgets, to leave room for videos that the model has not seen.
budget: {alarms_per_video: 2.5, false_frame_rate: 0.005}
