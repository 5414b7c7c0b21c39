# LSTM-SSD with the schedule of Livovsky et al. (2021). They give no widths or clip length, so those
# follow Liu and Zhu (2018). Needs GPUs.
out: runs/lstm-ssd-paper
data:
  train: [{path: data/my-videos, split: train}]
  val: [{path: data/my-videos, split: val}]
  negatives: 1000000
  clip_frames: 4
model:
  architecture: ssd
  backbone: mobilenetv2_100.ra_in1k
  size: 640
  strides: [8, 16, 32, 64, 128]
  channels: 256
  head_depth: 1
  memory_strides: [16, 32]
  anchor_scales: [4, 5.04, 6.35]
  anchor_ratios: [0.5, 1, 2]
  batch_norm_momentum: 0.003  # the paper's decay of 0.997
augment:
  flips: true
  crop_area: [0.75, 1]
  crop_aspect: [0.75, 3]
loss: {kind: focal, alpha: 0.25, gamma: 2}
train:
  steps: 1500000
  batch_size: 8
  optimizer: sgd
  momentum: 0.9
  lr: 0.0002
  schedule: step
  drop_lr_at: [400000, 800000]
  weight_decay: 0.0004
  validate_every: 10000
  checkpoint_every: 1000
mining: {rounds: 1, add: 1000000}
