# From LIMUC to a scorer on a processor: an ordinal head on the features of a frozen backbone.
# The filter that ships in the package finds the informative frames.
out: runs/ucmayo/scorer  # `ucmayo score` looks here when no model is named
features: runs/ucmayo/features  # later runs reuse them
data:
  - path: data/limuc
folds: 5  # they share the features, so they cost seconds
val_share: 0  # the head's penalty is chosen in folds of its own

mayo:
  frozen: true
  backbone: vit_small_patch14_dinov2.lvd142m
  size: 168
  balance: 0.5
