# Adds Bottleneck-LSTMs to a trained single-frame SSD, and trains on clips with its backbone held.
out: runs/lstm-ssd-cpu
data:
  train:
    - data/kvasir-seg
    - data/cvc-clinicdb
    - {path: data/polypgen-clips, split: train, weight: 0.5}
  val:
    - {path: data/polypgen-clips, split: val}
  negative_share: 0.1
  clip_frames: 4
init: starter
model:
  memory_strides: [16, 32]
freeze: {up_to_stride: 32}
augment:
  transpose: true
  crop_area: [0.6, 1]
  crop_aspect: [0.75, 1.4]
  zoom: [0.8, 1.35]
  colour: 0.8
  degrade: 0.4
  spoil: 0.5
loss: {kind: quality}
train:
  steps: 150
  batch_size: 8
  lr: 0.0005
  weight_decay: 0.05
  warmup_steps: 20
  clip_norm: 5
  average_decay: 0.99
  validate_every: 150
