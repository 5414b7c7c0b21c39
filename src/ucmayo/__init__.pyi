import endocore.errors

from .ablation import compare as compare
from .agreement import measure_agreement as measure_agreement
from .batch import score_videos as score_videos
from .benchmark import bench as bench
from .calibration import calibrate as calibrate
from .config import Source as Source
from .config import TrainConfig as TrainConfig
from .datasets import load_labels as load_labels
from .demo import run_demo as run_demo
from .evaluation import evaluate as evaluate
from .exporting import export as export
from .frames import read_frames as read_frames
from .replay import score_frames as score_frames
from .rule import ScoreRule as ScoreRule
from .training.run import train as train

InputError = endocore.errors.InputError
