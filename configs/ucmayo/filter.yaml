# The informative-frame filter that ships in the package. It learns from good stills and degraded
# copies of them. To rebuild it, run this and then scripts/mayo_pack_filter.py.
out: runs/ucmayo/filter
data:
  - {path: data/kvasir-seg/images, format: gradable}
  - path: data/mayo-stills

informative:
  backbone: mobilenetv3_small_100.lamb_in1k
  size: 160
  examples: degraded
  balance: 1
  calibrate: true
  augment: {brightness: 0.15}
  train:
    steps: 450
    batch_size: 32
    lr: 0.001
    backbone_lr_factor: 0.5
    weight_decay: 0.01
    warmup_steps: 20
    validate_every: 150
    precision: fp32
