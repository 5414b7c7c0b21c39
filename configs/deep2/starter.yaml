# The starter model: an SSD without memory, light enough for live video on two CPU cores.
# It continues from a model of first-starter.yaml. docs/results.md gives every step.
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
  negative_share: 0.16
init: runs/first-starter/model
model: {size: 256}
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
  steps: 5000
  batch_size: 16
  lr: 0.0012
  backbone_lr_factor: 0.3
  weight_decay: 0.05
  warmup_steps: 50
  clip_norm: 5
  average_decay: 0.999
  validate_every: 1000
  # Later weights did worse in another hospital.
  mean_of_steps: [1300, 1600, 1700, 1800, 2200, 2600]
