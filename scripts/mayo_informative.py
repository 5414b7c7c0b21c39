"""An informative-frame classifier beside sharpness alone, on real frames with quality labels.

Usage: python scripts/mayo_informative.py starter|MODEL_FOLDER CLIPS_FOLDER

CLIPS_FOLDER holds videos.csv (video_id, path, patient_id) and informative.csv (video_id, frame,
informative).
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from endocore.io.tables import read_table
from endocore.models.folder import read_card
from endocore.preprocess import Letterbox, pad_square
from endocore.stats import auc, clustered_wilson, patient_bootstrap
from ucmayo.data.recordings import open_part
from ucmayo.models.cards import ClassifierCard
from ucmayo.models.classifier import load_classifier
from ucmayo.models.scorer import find_model
from ucmayo.scoring.sampler import INFORMATIVE_FROM


def sharpness(picture: np.ndarray, margin: float) -> float:
    """The variance of the Laplacian. A margin keeps out the border's edge and on-screen text."""
    top, left = (int(side * margin) for side in picture.shape[:2])
    middle = picture[top : len(picture) - top, left : picture.shape[1] - left]
    return float(cv2.Laplacian(cv2.cvtColor(middle, cv2.COLOR_RGB2GRAY), cv2.CV_64F).var())


def main(model: Path, clips: Path) -> None:
    card = read_card(model / "informative", ClassifierCard)
    classifier = load_classifier(model / "informative", card, precision="fp32")
    videos = read_table(clips / "videos.csv", {"video_id": str, "path": str, "patient_id": str})
    columns = {"video_id": str, "frame": int, "informative": bool}
    frames = read_table(clips / "informative.csv", columns).merge(videos)
    frames = frames.sort_values(["path", "frame"])
    pictures, wholes = [], []
    for path, rows in frames.groupby("path"):
        part = open_part(clips / path)
        letterbox = Letterbox(part.crop, card.size)
        for frame in part.video.frames_at(rows["frame"]):
            pictures.append(letterbox.picture(frame))
            wholes.append(frame.image())

    truth, patients = frames["informative"].to_numpy(), frames["patient_id"].to_numpy()
    network = np.array([classifier.probabilities(pad_square(p, card.size))[1] for p in pictures])
    sharp, sharp_whole = (np.array([sharpness(w, margin) for w in wholes]) for margin in (0.2, 0))

    def lead(rows: np.ndarray) -> float | None:
        first, second = auc(truth[rows], network[rows]), auc(truth[rows], sharp[rows])
        return None if first is None or second is None else first - second

    print(f"{len(truth)} frames of {len(set(patients))} patients, {(~truth).sum()} non-informative")
    methods = {
        "classifier": network,
        "sharpness of the middle": sharp,
        "sharpness of the whole frame": sharp_whole,
    }
    for name, scores in methods.items():
        area = patient_bootstrap(lambda rows, of=scores: auc(truth[rows], of[rows]), patients)
        print(f"AUC, {name}: {area.text(3)}")
    print(f"Lead over the sharpness of the middle: {patient_bootstrap(lead, patients).text(3)}")
    kept = network >= INFORMATIVE_FROM
    print(f"Sensitivity: {clustered_wilson(kept[truth], patients[truth]).percent()}")
    print(f"Specificity: {clustered_wilson(~kept[~truth], patients[~truth]).percent()}")


if __name__ == "__main__":
    main(find_model(sys.argv[1]), Path(sys.argv[2]))
