"""A user's program, written from the release's manual. Run as a script, it stores its work."""

import json
import shutil
import sys
from pathlib import Path

import deep2
import ucmayo

DETECTORS = ("retinanet", "lstm-ssd", "starter")
FIGURES = ("threshold", "k", "n", "ap50", "polyps", "detected", "localised", "false_alarms")


def results(work):
    """What stored models and predictions give."""
    study = deep2.load_dataset(work / "study")
    video = study.videos["path"].iloc[-1]
    found = {}
    for name in DETECTORS:
        runtime = "openvino" if name == "starter" else "torch"
        predicted = deep2.predict(video, model=work / name, runtime=runtime, precision="fp32")
        found[name] = predicted.boxes[["frame", "x1", "y1", "x2", "y2", "score"]].values.tolist()
    summary = deep2.evaluate(study, predictions=work / "boxes.csv", threshold=0.1, k=2, n=3).summary
    found["evaluation"] = [summary[name] for name in FIGURES]
    replayed = ucmayo.score_frames(
        work / "scores" / "frames.csv", model=work / "scorer", min_informative_s=1
    )
    found["scores"] = [
        [video.video_id, video.mayo, video.informative_fraction] for video in replayed.videos
    ]
    scores = ucmayo.score_videos(video, model=work / "scorer", runtime="torch", grade_all=True)
    found["frame_grades"] = scores.frames["mayo"].astype(int).tolist()
    return found


def store(work):
    """Runs under the release alone, with the release's own test helpers."""
    from support.detectors import write_config
    from support.untrained import untrained_detector, untrained_scorer

    from endocore.training.checkpoint import TrainState

    shutil.copytree(Path(deep2.__file__).with_name("starter"), work / "starter")
    untrained_detector(work / "retinanet")
    untrained_detector(work / "lstm-ssd", architecture="ssd", memory_strides=[16])
    deep2.predict(work / "study", work / "boxes.csv", model=work / "retinanet", runtime="torch")
    video = next((work / "study").rglob("test-*.mp4"))
    scorer = untrained_scorer(work / "scorer")
    ucmayo.score_videos(video, model=scorer, out=work / "scores", runtime="torch")

    save = TrainState.save

    def save_and_copy(state, path):
        save(state, path)
        if state.step == 2:
            shutil.copytree(path.parent, work / "halfway")
        if state.step == 4:
            raise KeyboardInterrupt

    TrainState.save = save_and_copy
    try:
        deep2.train(write_config(work, work / "study", train={"checkpoint_every": 2}))
    except KeyboardInterrupt:
        (work / "results.json").write_text(json.dumps(results(work)))


if __name__ == "__main__":
    store(Path(sys.argv[1]))
