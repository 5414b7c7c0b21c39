"""What `deep2` and `ucmayo` share: video, tables, training, model folders and reports."""
