"""What `ucmayo` reads: labelled pictures, recordings and frame tables."""
