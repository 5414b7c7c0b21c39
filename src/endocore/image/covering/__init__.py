"""What the view covers: all outside the field, lettering, and frames from outside the body."""
