"""Grade ulcerative colitis in colonoscopy video with the Mayo endoscopic subscore."""

from endocore.errors import InputError
from endocore.lazy import lazy_names

_MODULES = {
    "ScoreRule": "rule",
    "Source": "config",
    "TrainConfig": "config",
    "bench": "benchmark",
    "calibrate": "calibration",
    "compare": "ablation",
    "evaluate": "evaluation",
    "export": "exporting",
    "load_labels": "datasets",
    "measure_agreement": "agreement",
    "read_frames": "frames",
    "run_demo": "demo",
    "score_frames": "replay",
    "score_videos": "batch",
    "train": "training.run",
}
__all__ = ["InputError", *_MODULES]
__getattr__ = lazy_names(__name__, _MODULES)
