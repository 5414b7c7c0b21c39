"""Train and evaluate video polyp detectors."""

from endocore.errors import InputError
from endocore.lazy import lazy_names

_MODULES = {
    "Dataset": "datasets",
    "TrainConfig": "training.config",
    "check_dataset": "datasets",
    "convert_dataset": "datasets",
    "detect": "detection",
    "evaluate": "evaluation",
    "evaluate_predictions": "evaluation",
    "load_dataset": "datasets",
    "load_detector": "inference",
    "make_phantom": "phantom",
    "merge_annotations": "annotators",
    "mine": "mining",
    "predict": "prediction",
    "read_predictions": "predictions",
    "run_demo": "demo",
    "show_dataset": "contact_sheet",
    "size_curve": "training.size_study",
    "split_dataset": "datasets",
    "train": "training.run",
}
__all__ = ["InputError", *_MODULES]
__getattr__ = lazy_names(__name__, _MODULES)
