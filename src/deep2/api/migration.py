"""What earlier releases stored: results folders of `deep2 detect`, and runs that are to resume.

In a results folder, version 0.1 recorded nothing of a video's content, so its results stay as they
are, and move to `earlier` if they are in the way. Later folders have a `detection.json` with hashes
in place of an entry. Each such video gets an entry here, and none of its files changes.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from deep2.data import Dataset
from deep2.detectors.procedure import VideoSummary
from deep2.detectors.stages import BOXES, FIGURES, PROVENANCE, REPLAY_FILES, Facts, Run
from deep2.operating_point import OperatingPoint
from deep2.training.data.data_key import PREFIX
from endocore.errors import InputError
from endocore.io.files import file_digest, key_of, read_json
from endocore.procedures.recording import RecordedFile, Recording
from endocore.procedures.store import JOINED, VIDEOS, Entry, Stage, Store, put_entry, read_entry

NOTE = (
    "An earlier release made these findings. Run `deep2 detect` on the video again to renew them."
)
VOUCHED = "unchanged"
_DETECTOR_KEYS = ("model", "runtime", "precision", "synthetic", "foreign", "release")


def _is_by(run: Run, record: Mapping[str, Any], made: Mapping[str, Any]) -> bool:
    """Whether the run's detector made these boxes. A network's name is the hash of its weights."""
    detector = run.detector
    if any(made[key] != detector.provenance[key] for key in ("model", "runtime", "precision")):
        return False
    files = [file_digest(file) for file in detector.files]
    settings = key_of(files, {k: made[k] for k in _DETECTOR_KEYS}, made["alerted_at"], run.is_polyp)
    return bool(detector.key) or (bool(files) and settings == record["settings"])


def _entry(folder: Path, run: Run, places: Mapping[str, Path]) -> Entry:
    record, made = read_json(folder / FIGURES), read_json(folder / PROVENANCE)
    summary = VideoSummary(**record["summary"])
    video_id, file = summary.video_id, RecordedFile(places.get(record["place"]), record["content"])
    facts = Facts(
        replace(summary, notes=[*summary.notes, NOTE]),
        made["fingerprints"][video_id],
        made["crop"],
        made.get("parts", {}).get(video_id),
        made["release"],
    )
    entry = Entry(Recording(video_id, (file,)), facts=asdict(facts))
    if not _is_by(run, record, made):
        return entry
    then = replace(run, point=OperatingPoint(**made["alerted_at"]))
    names = [name for name in REPLAY_FILES if (folder / name).is_file()]
    # The old record's hashes, so that a table that was edited since does not pass for ours.
    replayed = Stage.of("", folder, names).hashes | record["tables"]
    return replace(
        entry,
        model=run.model,
        settings=then.settings,
        network=Stage(run.boxes_key(entry.recording, facts), {BOXES: replayed.pop(BOXES)}),
        replay=Stage(then.replay_key(video_id), replayed),
    )


def migrate(store: Store, run: Run, given: Iterable[Path]) -> None:
    """Give an entry to each old result in the folder, and to each failure that it lists."""
    places = {key_of(path.resolve()): path.resolve() for path in given}
    for folder in [store.out, *store.out.glob(f"{VIDEOS}/*/")]:
        entry = read_entry(folder)
        # One that another model made has no stage yet, and waits for a run with that model.
        if not entry or not (entry.network.hashes or entry.failure):
            with suppress(InputError, KeyError, TypeError):
                put_entry(folder, _entry(folder, run, places))
    if not (store.out / JOINED).exists():
        with suppress(InputError, KeyError, TypeError):
            for video_id, cause in read_json(store.out / FIGURES)["failures"].items():
                if not store.entry(video_id):
                    put_entry(store.folder(video_id), Entry(Recording(video_id), failure=cause))


def first_data_key(datasets: Sequence[Dataset]) -> str:
    """A run's data key as 0.1 made it. It knew large videos only by their paths and dates."""
    return key_of(
        [
            [dataset.open(video_id).local_key() for video_id in dataset.videos["video_id"]]
            + [key_of(table.to_csv()) for table in (dataset.boxes, dataset.polyps, dataset.ignore)]
            for dataset in datasets
        ]
    )


def is_first_data_key(
    run: Path, datasets: Sequence[Dataset], first_weights: str | None, stored: str
) -> bool:
    """Whether 0.1 stored this key for this data. Refuses where only the user can tell.

    first_weights: their hash, or None for the starter, which an upgrade may have replaced.
    """
    if stored == VOUCHED:
        return True
    key = first_data_key(datasets)
    if stored.startswith(PREFIX) or first_weights not in (None, stored[len(key) :]):
        return False
    if not stored.startswith(key):
        raise InputError(
            f"{run}: its data may have changed. Release 0.1 began this run, and its record cannot "
            "tell changed data from data that was moved. If the data is the same, set "
            f'"data" to "{VOUCHED}" in versions.json there. If not, start a run with another `out`.'
        )
    return True
