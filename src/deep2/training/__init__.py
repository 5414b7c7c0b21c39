"""Training detectors from a config: data, augmentation, validation and mining rounds."""
