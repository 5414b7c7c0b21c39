# The larger starter, for small polyps in recorded video: unpruned, and with a larger input.
# It needs only ImageNet weights and the public sets. docs/results.md says how to pack it.
out: runs/starter-large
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
  negative_share: 0.16
model:
  architecture: ssd
  backbone: mobilenetv3_large_100.ra_in1k
  size: 384
  strides: [8, 16, 32, 64]
  channels: 64
  head_depth: 2
  anchor_scales: [4]
  anchor_ratios: [1]
  fuse_boxes: true
freeze: {up_to_stride: 8, depthwise: true}
augment:
  transpose: true
  crop_area: [0.6, 1]
  crop_aspect: [0.75, 1.4]
  zoom: [0.7, 1.3]
  mosaic: 0.25
  paste: 0.4
  colour: 0.8
  degrade: 0.4
loss: {kind: quality}
train:
  steps: 7000
  batch_size: 16
  lr: 0.0015
  backbone_lr_factor: 0.3
  weight_decay: 0.05
  warmup_steps: 100
  clip_norm: 5
  average_decay: 0.999
  validate_every: 1000
  # Later weights did worse on the real clips.
  mean_of_steps: [1000, 1500, 2000, 2500, 3000]
