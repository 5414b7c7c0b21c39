"""One module per annotation format, each with `recognises(path)` and `read(path) -> Draft`."""
