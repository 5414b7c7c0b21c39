"""What bench_all.py times.

A job's lines run in one process, in an empty folder named after the job, so `../NAME` is what
another job or input wrote. A line is a command, an `import`, or a function of bench_all_steps.py
with its paths. `{scale}` is 1 or 10.
"""

import re

TOOLS = ("deep2", "ucmayo")
# Public names that only hold values.
CLASSES = {
    *(f"deep2.{name}" for name in ("Dataset", "Detections", "Detector", "Predictions")),
    *(f"{tool}.{name}" for tool in TOOLS for name in ("InputError", "TrainConfig")),
    *("ucmayo.ScoreRule", "ucmayo.Source"),
}


class Job:
    """large: the input at scale 10. Without it, the job has no input that grows, and runs once.

    calls: the public functions to time inside it.
    on_request: it takes minutes, so it runs only if `--only` names it.
    """

    def __init__(
        self, *lines: str, large: str = "", calls: str = "", on_request: bool = False
    ) -> None:
        self.lines, self.large, self.on_request = lines, large, on_request
        self.functions = calls.split()
        self.needs = re.findall(r"\.\./([\w-]+)", " ".join(lines))


INPUTS = {
    "study": Job("study"),
    "second-reader": Job("second_reader ../study"),
    "stills": Job("stills"),
    "procedure": Job("procedure"),
    "feed": Job("feed"),
    "answers": Job("answers ../review"),
    "configs": Job("configs"),
    "graded-stills": Job("graded_stills"),
    "frame-table": Job("frame_table"),
    "visits": Job("visits"),
    "saved-grades": Job("saved_grades ../mayo-score-batch"),
}

STUDY = "279 videos, 6.6 million frames, 1.2 million boxes"
CLIPS = "60 videos of 30 frames"
STILLS = "2,000 stills"
PROCEDURE = "a video of 1,000 frames, 320 × 256"
FRAME_TABLE = "200 videos of 600 frames"
VIDEO = "../procedure/videos/test-000.mp4"
POINT = "--threshold 0.5 --k 2 --n 3"
TRAINING = "--config ../configs/detector.yaml data.train.0=../clips data.val.0=../clips"
READ_FRAMES = "--frames ../frame-table/frames.csv --readers ../frame-table/readers.csv --out out"
GRADER = "--model ../mayo-train/run/model"


def _round_trip(source: str, to: str, large: str, options: str = "") -> Job:
    """`load_dataset` runs twice: for the source, and to read the export back."""
    return Job(
        f"deep2 data convert ../{source} --to {to} --out out {options}",
        "load_dataset out",
        large=large,
        calls="deep2.convert_dataset deep2.load_dataset",
    )


JOBS = {
    "import": Job("import deep2"),
    "help": Job("deep2 --help"),
    "init": Job("deep2 init"),
    "clips": Job("clips", large=CLIPS, calls="deep2.make_phantom"),
    "check-videos": Job("deep2 data check ../clips", large=CLIPS, calls="deep2.check_dataset"),
    "check-stills": Job("deep2 data check ../stills", large=STILLS, calls="deep2.check_dataset"),
    "split": Job(
        "copy_dataset ../stills",
        "deep2 data split . --overwrite",
        large=STILLS,
        calls="deep2.split_dataset",
    ),
    "show": Job("deep2 data show ../stills", large=STILLS, calls="deep2.show_dataset"),
    "merge": Job(
        "deep2 data merge ../study ../second-reader --out out",
        large="279 videos, 14,000 boxes a reader",
        calls="deep2.merge_annotations",
    ),
    **{
        f"stills-to-{to}": _round_trip("stills", to, STILLS)
        for to in ("native", "coco", "yolo", "cvat", "label-studio")
    },
    **{
        f"video-to-{to}": _round_trip(
            "procedure", to, PROCEDURE, f"--predictions ../procedure/predictions.csv {POINT}"
        )
        for to in ("yolo", "cvat", "label-studio")
    },
    "eval": Job(
        "deep2 eval ../study --predictions ../study/predictions.csv --out out",
        large=STUDY,
        calls="deep2.evaluate deep2.load_dataset deep2.evaluate_predictions",
    ),
    "eval-videos": Job(
        f"deep2 eval ../clips --predictions ../clips/predictions.csv --split all {POINT} --out out",
        large=f"{CLIPS}, with pictures of failures",
        calls="deep2.evaluate",
    ),
    "eval-stills": Job(
        "deep2 eval ../stills --predictions ../stills/predictions.csv --split all --out out",
        large=f"{STILLS}, with pictures of failures",
        calls="deep2.evaluate",
    ),
    "read-predictions": Job(
        "read_predictions ../study", large=STUDY, calls="deep2.read_predictions"
    ),
    "compare": Job(
        "deep2 compare ../study ../study/predictions.csv ../second-reader/predictions.csv "
        "--out out",
        large=STUDY,
        calls="deep2.compare",
    ),
    "review": Job(
        f"deep2 review ../clips --predictions ../clips/predictions.csv --split all {POINT} "
        "--with-polyps --out out",
        large=CLIPS,
        calls="deep2.make_review",
    ),
    "review-answers": Job(
        "deep2 review ../review/out --answers ../answers/answers.csv --out out",
        large=CLIPS,
        calls="deep2.read_review",
    ),
    "picture": Job(
        "detect_pictures ../stills", large="200 pictures", calls="deep2.load_detector deep2.draw"
    ),
    "predict": Job(
        f"deep2 predict {VIDEO} --out out.csv", large=PROCEDURE, calls="deep2.predict_to_file"
    ),
    "predict-dataset": Job(
        "predict ../clips", large="20 videos of 30 frames", calls="deep2.predict"
    ),
    "detect": Job(
        f"deep2 detect {VIDEO} --out out", large=PROCEDURE, calls="deep2.detect_to_folder"
    ),
    "detect-in-memory": Job(
        "detect ../feed/videos/test-000.mp4", large="a video of 150 frames", calls="deep2.detect"
    ),
    "mine": Job(
        "deep2 mine ../clips --out out", large="40 videos of 30 frames", calls="deep2.mine"
    ),
    "live": Job(
        "deep2 live ../feed/videos/test-000.mp4 --out out",
        large="10 s played in real time, after a wait of 10 s for the page",
        calls="deep2.watch",
    ),
    "bench": Job(
        "deep2 bench ../feed/videos/test-000.mp4",
        large="a video of 150 frames",
        calls="deep2.bench",
    ),
    "export": Job("deep2 export --out out.onnx", calls="deep2.export"),
    "train": Job(f"deep2 train {TRAINING}", large=f"{CLIPS}, 40 steps", calls="deep2.train"),
    "cross-validate": Job(
        f"deep2 cross-validate {TRAINING} --folds 2",
        large=f"{CLIPS}, 2 folds",
        calls="deep2.cross_validate",
    ),
    "size-curve": Job(
        f"deep2 size-curve {TRAINING} --fraction 0.5",
        large=f"{CLIPS}, of which half",
        calls="deep2.size_curve",
    ),
    "own-network": Job("own_network ../configs ../clips", calls="deep2.load_trained"),
    "demo": Job("deep2 demo", calls="deep2.run_demo", on_request=True),
    "mayo-import": Job("import ucmayo"),
    "mayo-help": Job("ucmayo --help"),
    "mayo-init": Job("ucmayo init"),
    "mayo-phantom": Job(
        "ucmayo phantom-trial out --patients 4 --seconds {scale}0",
        large="11 videos of 100 s",
        calls="ucmayo.make_phantom_trial",
    ),
    "mayo-train": Job(
        "ucmayo train --config ../configs/grader.yaml data.0.path=../graded-stills/labels.csv",
        large="960 stills, 40 steps",
        calls="ucmayo.train ucmayo.load_labels",
    ),
    "mayo-train-videos": Job(
        "ucmayo train --config ../configs/video-grader.yaml "
        "videos.folder=../mayo-phantom/out/pilot videos.scores=../mayo-phantom/out/pilot.xlsx",
        large="4 videos of 100 s, 40 steps",
        calls="ucmayo.train",
    ),
    "mayo-picture": Job(
        "grade_pictures ../mayo-train/run/model ../stills",
        large="200 pictures",
        calls="ucmayo.load_scorer",
    ),
    "mayo-score": Job(
        f"ucmayo score {VIDEO} {GRADER} --fps 5 --out out",
        large=PROCEDURE,
        calls="ucmayo.score_videos",
    ),
    "mayo-score-batch": Job(
        f"ucmayo score ../clips/videos {GRADER} --min-informative 1 --out out",
        large=CLIPS,
        calls="ucmayo.score_videos",
    ),
    "mayo-score-frames": Job(
        "ucmayo score --frames ../frame-table/frames.csv --out out",
        large=FRAME_TABLE,
        calls="ucmayo.score_frames ucmayo.read_frames",
    ),
    "mayo-calibrate": Job(
        f"ucmayo calibrate {READ_FRAMES} --no-store", large=FRAME_TABLE, calls="ucmayo.calibrate"
    ),
    "mayo-eval": Job(
        f"ucmayo eval {READ_FRAMES}",
        large=FRAME_TABLE,
        calls="ucmayo.evaluate ucmayo.measure_agreement",
    ),
    "mayo-compare": Job(
        f"ucmayo compare {READ_FRAMES} --rate 1 --rate 0.5",
        large=FRAME_TABLE,
        calls="ucmayo.compare",
    ),
    "mayo-corrections": Job(
        "ucmayo corrections ../saved-grades --frames ../mayo-score-batch/out/frames.csv "
        "--patients ../clips/videos.csv --out out.csv",
        large="600 grades in 60 files",
        calls="ucmayo.collect_corrections",
    ),
    "mayo-trial": Job(
        "ucmayo trial ../visits/visits.csv --scores ../visits/scores.csv --baseline week-0 "
        "--control placebo --out out",
        large="3,000 patients at 3 visits",
        calls="ucmayo.analyse_trial",
    ),
    "mayo-bench": Job(f"ucmayo bench {VIDEO} {GRADER}", large=PROCEDURE, calls="ucmayo.bench"),
    "mayo-export": Job(f"ucmayo export {GRADER} --out out", calls="ucmayo.export"),
    "mayo-demo": Job("ucmayo demo", calls="ucmayo.run_demo", on_request=True),
}
