"""Each reader's rule, from its module's docstring."""

from writing import docstring, parsed, prose

from deep2.data.formats import FORMATS

PREDICTION_READERS = {"table": "stored", "coco": "coco", "ultralytics": "ultralytics", "mot": "mot"}
PREDICTION_READERS |= {"masks": "masks"}


def _rule(module: str) -> str:
    return prose(docstring(parsed(module)))


def formats_page() -> str:
    parts = [
        "# Formats that deep2 reads",
        "The format is recognised from the files. Where it is in doubt, give the name in a heading "
        "below to `--format` or `--prediction-format`.",
        "## Datasets",
    ]
    for name in FORMATS:
        parts += [f"### {name}", _rule(f"deep2.data.formats.{name.replace('-', '_')}")]
    parts.append("## Predictions")
    for name, module in PREDICTION_READERS.items():
        parts += [f"### Predictions: {name}", _rule(f"deep2.predictions.{module}")]
    return "\n\n".join(parts)
