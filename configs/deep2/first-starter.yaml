# The first starter's recipe, from ImageNet weights. starter.yaml continues from such a model.
out: runs/first-starter
data:
  train:
    - data/kvasir-seg
    # Frames of one sequence are much alike, so each counts for less than a Kvasir-SEG still.
    - {path: data/cvc-clinicdb, weight: 0.7}
    - {path: data/polypgen-clips, split: train, weight: 0.4}
  val:
    - {path: data/polypgen-clips, split: val}
  negative_share: 0.06
model:
  architecture: ssd
  backbone: mobilenetv3_large_100.ra_in1k
  size: 256
  strides: [8, 16, 32, 64]
  channels: 64
  head_depth: 2
  anchor_scales: [4]
  anchor_ratios: [1]
freeze: {up_to_stride: 4, depthwise: true}
augment:
  transpose: true
  crop_area: [0.6, 1]
  crop_aspect: [0.75, 1.4]
  zoom: [0.8, 1.35]
  mosaic: 0.3
  colour: 0.8
  degrade: 0.4
loss: {kind: quality}
train:
  steps: 5000
  batch_size: 16
  lr: 0.0015
  backbone_lr_factor: 0.25
  weight_decay: 0.05
  warmup_steps: 100
  clip_norm: 5
  average_decay: 0.999
  validate_every: 1000
