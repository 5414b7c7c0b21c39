# A small RetinaNet that trains usefully on two CPU cores.
out: runs/retinanet-cpu
data:
  train:
    - data/kvasir-seg
    - data/cvc-clinicdb
    # Neighbouring frames are much alike, so each counts for less than a still.
    - {path: data/polypgen-clips, split: train, weight: 0.5}
  val:
    - {path: data/polypgen-clips, split: val}
  negative_share: 0.1
model:
  architecture: retinanet
  backbone: convnext_atto.d2_in1k
  size: 256
  strides: [8, 16, 32, 64]
  channels: 48
  head_depth: 1
  anchor_scales: [4]
  anchor_ratios: [1]
freeze: {up_to_stride: 4, depthwise: true}
augment:
  transpose: true
  crop_area: [0.6, 1]
  crop_aspect: [0.75, 1.4]
  zoom: [0.6, 1.15]
  mosaic: 0.2
  colour: 0.8
  degrade: 0.4
loss: {kind: quality}
train:
  steps: 600
  batch_size: 16
  lr: 0.001
  backbone_lr_factor: 0.25
  weight_decay: 0.05
  warmup_steps: 50
  clip_norm: 5
  average_decay: 0.995
  validate_every: 300
