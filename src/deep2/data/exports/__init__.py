"""Writers of datasets: one for each format that `deep2 data convert` offers."""
