"""Whatever finds polyps in pictures, behind one interface."""
