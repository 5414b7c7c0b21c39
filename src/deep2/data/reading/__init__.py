"""What the readers in `formats` are built from."""
