"""Train and evaluate video polyp detectors."""

from endocore.errors import InputError
from endocore.lazy import lazy_names

_MODULES = {
    "Dataset": "datasets",
    "TrainConfig": "training.config",
    "bench": "benchmark",
    "check_dataset": "datasets",
    "compare": "evaluation",
    "convert_dataset": "datasets",
    "detect": "detection",
    "evaluate": "evaluation",
    "evaluate_predictions": "evaluation",
    "export": "exporting",
    "load_dataset": "datasets",
    "load_detector": "inference",
    "make_phantom": "phantom",
    "make_review": "review",
    "merge_annotations": "annotators",
    "mine": "mining",
    "predict": "prediction",
    "predict_to_file": "prediction",
    "read_predictions": "predictions",
    "read_review": "review",
    "run_demo": "demo",
    "show_dataset": "contact_sheet",
    "size_curve": "training.size_study",
    "split_dataset": "datasets",
    "train": "training.run",
    "watch": "live",
}
__all__ = ["InputError", *_MODULES]
__getattr__ = lazy_names(__name__, _MODULES)
