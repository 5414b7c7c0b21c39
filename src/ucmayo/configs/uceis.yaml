# As video-scores.yaml, for UCEIS: three items, each counted from 0, and their sum.
# The filter that ships in the package finds the informative frames.
out: runs/ucmayo/scorer  # `ucmayo score` looks here when no model is named
features: runs/ucmayo/features  # later runs reuse them
folds: 5

videos:
  scores: data/readers.xlsx  # video_id, patient_id, vascular, bleeding, erosions
  folder: data/videos
  scale:
    name: uceis
    items: {vascular: 2, bleeding: 3, erosions: 3}  # the highest score of each
  backbone: vit_small_patch14_dinov2.lvd142m
  size: 168
  train:
    steps: 600
    batch_size: 16  # videos
    lr: 0.002
    weight_decay: 0.1
    warmup_steps: 20
    workers: 0  # each would hold a copy of the features
    precision: fp32
