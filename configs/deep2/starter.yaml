# The starter model: an SSD without memory, light enough for live video on two CPU cores.
# It needs only ImageNet weights and the public sets. docs/results.md says how to pack it.
out: runs/starter
data:
  train:
    - data/kvasir-seg
    # Frames of one sequence are much alike, so each counts for less than a still.
    - {path: data/cvc-clinicdb, weight: 0.8}
    - {path: data/polypgen-stills, weight: 1.6}
    - {path: data/polypgen-clips, split: train, weight: 0.4}
    - {path: data/polypgen-negatives, split: train}
  val:
    - {path: data/polypgen-clips, split: val}
  negative_share: 0.22
model:
  architecture: ssd
  backbone: mobilenetv3_large_100.ra_in1k
  block_widths: [56, 64, 72, 96, 64, 232, 184, 168, 152, 320, 208, 328, 224, 216]
  size: 320
  strides: [8, 16, 32, 64]
  channels: 64
  head_depth: 2
  anchor_scales: [4]
  anchor_ratios: [1]
  fuse_boxes: true
freeze: {up_to_stride: 4, depthwise: true}
augment:
  window: 256
  transpose: true
  turn: 0.5
  crop_area: [0.6, 1]
  crop_aspect: [0.75, 1.4]
  zoom: [0.65, 1.5]
  mosaic: 0.4
  overlay: 0.15
  paste: 0.6
  colour: 0.8
  age: 0.15
  degrade: 0.4
loss: {kind: quality, least_side: 24}
train:
  steps: 7500
  batch_size: 16
  lr: 0.002
  backbone_lr_factor: 0.3
  weight_decay: 0.05
  warmup_steps: 100
  clip_norm: 5
  average_decay: 0.999
  validate_every: 2500
  keep: last
