# The starter's recipe from ImageNet weights, cut down so that two CPU cores can cross-validate it:
#   deep2 cross-validate --config configs/deep2/public-sites.yaml --leave-out site
out: runs/public-sites
data:
  train:
    - {path: data/kvasir-seg, site: kvasir-seg}
    - {path: data/cvc-clinicdb, site: cvc-clinicdb, weight: 0.8}
    - {path: data/polypgen-stills, weight: 1.6}
    - {path: data/polypgen-clips, split: train, weight: 0.4}
    - {path: data/polypgen-negatives, split: train}
  negative_share: 0.16
model:
  architecture: ssd
  backbone: mobilenetv3_large_100.ra_in1k
  size: 160
  strides: [8, 16, 32, 64]
  channels: 64
  head_depth: 2
  anchor_scales: [4]
  anchor_ratios: [1]
freeze: {up_to_stride: 8, depthwise: true}
augment:
  transpose: true
  crop_area: [0.6, 1]
  crop_aspect: [0.75, 1.4]
  zoom: [0.75, 1.35]
  mosaic: 0.25
  paste: 0.4
  colour: 0.8
  degrade: 0.4
loss: {kind: quality}
train:
  steps: 300
  batch_size: 16
  lr: 0.002
  backbone_lr_factor: 0.25
  weight_decay: 0.05
  warmup_steps: 30
  clip_norm: 5
  average_decay: 0.99
  validate_every: 300
