"""A trial's endoscopic endpoints, by arm and visit."""
