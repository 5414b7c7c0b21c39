# A grader from videos and a reader's score for each, with no frame labels.
# The filter that ships in the package finds the informative frames.
out: runs/ucmayo/scorer  # `ucmayo score` looks here when no model is named
features: runs/ucmayo/features  # later runs reuse them
folds: 5

videos:
  scores: data/readers.xlsx  # video_id, patient_id, mayo; a CSV will do
  folder: data/videos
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
