"""From a reader's draft to a checked `Dataset`."""
