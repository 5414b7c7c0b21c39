# The starter model: an SSD without memory, light enough for live video on two CPU cores.
# scripts/pack_starter.py then sets it to run at 320 px with fused boxes.
out: runs/starter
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
  warp: 0.4
  crop_area: [0.6, 1]
  crop_aspect: [0.75, 1.4]
  zoom: [0.8, 1.35]
  mosaic: 0.3
  polyp_free_crop: 0.12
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
