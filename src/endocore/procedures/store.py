"""A results folder: each recording's files under `videos/ID/`, and the tables that join them.

A recording's folder has two stages. `network` is what a model gave, and `replay` is what follows
from it under a threshold or rule. Each has a key of what decides it, and is made again only when
that key differs. A hidden entry holds the keys, and the recording's time ranges or its failure.
The joined tables hold nothing of their own: each run rebuilds them from these folders.
"""

import csv
import json
import logging
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path
from shutil import copyfileobj, rmtree
from typing import IO, Any, Self

from filelock import FileLock
from natsort import natsorted
from pydantic import TypeAdapter, ValidationError

from endocore.account import leave_out
from endocore.errors import InputError, some_of
from endocore.io.files import file_digest, key_of, read_json, safe_name, write_json, write_text
from endocore.io.outputs import (
    RECORDS,
    HeldOpenError,
    check_result,
    clear_unfinished,
    disown,
    move,
    writing_result,
)
from endocore.patients.copies import SignatureIndex
from endocore.procedures.recording import Recording, path_from
from endocore.procedures.spans import Span

logger = logging.getLogger(__name__)

VIDEOS, ENTRY = "videos", ".entry.json"
# The `row_key` of each recording in the joined tables.
JOINED = ".joined.json"
# Where the folder lay when they were joined.
_PLACE = ".place"


def _size_and_time(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Stage:
    """Some files of a recording's folder, with the `key` of all that decided them.

    `stamps` spare the reading of files that nobody has touched.
    """

    key: str = ""
    hashes: dict[str, str] = field(default_factory=dict)
    stamps: dict[str, tuple[int, int]] = field(default_factory=dict)

    @classmethod
    def of(cls, key: str, folder: Path, names: Sequence[str]) -> Self:
        hashes = {name: file_digest(folder / name) for name in names}
        return cls(key, hashes, {name: _size_and_time(folder / name) for name in names})

    def is_intact(self, folder: Path) -> bool:
        """Whether it has files, and none was deleted or edited."""

        def holds(name: str) -> bool:
            is_untouched = _size_and_time(folder / name) == self.stamps.get(name)
            return is_untouched or file_digest(folder / name) == self.hashes[name]

        return bool(self.hashes) and all((folder / n).is_file() and holds(n) for n in self.hashes)

    def is_current(self, key: str, folder: Path) -> bool:
        return bool(key) and key == self.key and self.is_intact(folder)


@dataclass(frozen=True)
class Entry:
    """What a recording's folder says of itself.

    model: names the model and its settings. The joined tables never mix two.
    weights: for a user's function, a label that the results of one set of weights share.
    settings: names the threshold or rule of its replay.
    facts: what the tool needs for its index, so that it opens no table.
    failure: why the recording has no figures, if it has none.
    """

    recording: Recording
    model: str = ""
    network: Stage = field(default_factory=Stage)
    replay: Stage = field(default_factory=Stage)
    settings: str = ""
    spans: dict[str, tuple[Span, ...]] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    failure: str = ""
    weights: str = ""

    @property
    def video_id(self) -> str:
        return self.recording.video_id

    @property
    def row_key(self) -> str:
        """A key that changes whenever its rows of the joined tables stand for another result."""
        return key_of(self.video_id, self.recording.content, self.network.hashes, self.settings)


_ENTRIES = TypeAdapter(Entry)


def read_entry(folder: Path, lay_in: Path | None = None) -> Entry | None:
    """The folder's entry, if any. Its paths start in the folder, or where that once `lay_in`."""
    with suppress(OSError, ValidationError):
        entry = _ENTRIES.validate_json((folder / ENTRY).read_bytes())
        paths = [
            part.path and ((lay_in or folder) / part.path).resolve()
            for part in entry.recording.parts
        ]
        return replace(entry, recording=entry.recording.with_paths(paths))
    return None


def write_entry(staging: Path, entry: Entry, folder: Path) -> None:
    """Write the entry that will lie in `folder`, where its paths start."""
    paths = [part.path and Path(path_from(folder, part.path)) for part in entry.recording.parts]
    stored = replace(entry, recording=entry.recording.with_paths(paths))
    write_text(staging / ENTRY, json.dumps(_ENTRIES.dump_python(stored, mode="json")))


def put_entry(folder: Path, entry: Entry) -> None:
    """Write only the entry, and leave the folder's other files as they are."""
    if (folder / ENTRY).exists():
        write_entry(folder, entry, folder)
    else:
        with writing_result(folder) as staging:
            write_entry(staging, entry, folder)


def join_tables(path: Path, tables: Sequence[Path], columns: Sequence[str]) -> None:
    """Join CSV files that we wrote, as text, since they may be too large to hold.

    A column that only some have is empty in the others. Without files, `columns` is the header.
    """

    def opened(table: Path, mode: str = "r") -> IO[str]:
        return table.open(mode, encoding="utf-8", newline="")

    headers = []
    for table in tables:
        with opened(table) as rows:
            headers.append(next(csv.reader(rows)))
    names = list(dict.fromkeys(name for header in headers or [list(columns)] for name in header))
    with opened(path, "w") as joined:
        writer = csv.DictWriter(joined, names, lineterminator="\n")
        writer.writeheader()
        for table, header in zip(tables, headers, strict=True):
            with opened(table) as rows:
                next(csv.reader(rows))
                if header == names:
                    copyfileobj(rows, joined)
                else:
                    writer.writerows(csv.DictReader(rows, header))


@dataclass(frozen=True)
class Listing:
    """The `entries` that can be joined, each failure's cause, and the `omitted` ids by reason."""

    entries: list[Entry]
    failures: dict[str, str]
    omitted: dict[str, list[str]]

    @contextmanager
    def omitting_on_error(self, entry: Entry) -> Iterator[None]:
        """Omit the entry if it cannot be brought up to date, and go on."""
        try:
            yield
        except HeldOpenError:
            raise
        except InputError as error:
            self.omitted.setdefault(str(error).rstrip("."), []).append(entry.video_id)

    def enter_omitted(self) -> int:
        """Enter the omitted videos in the account. Returns their number."""
        for reason, video_ids in self.omitted.items():
            leave_out("video", video_ids, reason)
        return sum(map(len, self.omitted.values()))


def video_folder(out: Path, video_id: str) -> Path:
    return out / VIDEOS / safe_name(video_id)


@dataclass(frozen=True)
class Store:
    """The results folder `out`. Several processes may add to it at once.

    tables: the names of the joined tables and the index.
    inputs: what the command reads, and so must never replace.
    """

    out: Path
    tables: Sequence[str]
    inputs: Sequence[object] = ()

    def folder(self, video_id: str) -> Path:
        return video_folder(self.out, video_id)

    def entry(self, video_id: str) -> Entry | None:
        return read_entry(self.folder(video_id))

    def entries(self) -> list[Entry]:
        """All recordings, in the order of their ids. A user's copy of a folder is not one."""
        found = ((folder, read_entry(folder)) for folder in self.out.glob(f"{VIDEOS}/*/"))
        own = (entry for at, entry in found if entry and at == self.folder(entry.video_id))
        return natsorted(own, key=lambda entry: entry.video_id)

    def lock(self) -> FileLock:
        """Held while folders are renamed or migrated, and while the tables are joined."""
        return FileLock(self.out / RECORDS / "store")

    def prepare(self) -> None:
        """Refuse an `out` that cannot take the tables, and mend what a kill or a move left."""
        check_result(self.out, self.tables, self.inputs)
        disown(self.out, VIDEOS)
        for leftover in list(self.out.glob(f"{VIDEOS}/*/.partial-*")):
            clear_unfinished(leftover.parent)
            with suppress(OSError):
                leftover.parent.rmdir()
        self._follow_own_move()

    def _follow_own_move(self) -> None:
        """Find the videos again if `out` was moved or copied without them."""
        record = self.out / _PLACE
        old = Path(os.fsdecode(record.read_bytes())) if record.is_file() else None
        if old is None or old == self.out.resolve():
            return
        with self.lock():
            for entry in self.entries():
                folder = self.folder(entry.video_id)
                then = read_entry(folder, video_folder(old, entry.video_id))
                if then and not entry.recording.is_at_hand() and then.recording.is_at_hand():
                    put_entry(folder, then)

    def intact(self, model: str) -> list[Entry]:
        """The recordings whose stored tables `model` made, and nobody has touched."""
        own = (entry for entry in self.entries() if entry.model == model and not entry.failure)
        return [entry for entry in own if entry.network.is_intact(self.folder(entry.video_id))]

    def row_keys(self) -> list[str] | None:
        """The `row_key` of each recording in the present tables. None if that is unknown."""
        if (self.out / JOINED).is_file():
            return list(read_json(self.out / JOINED))
        return [lone.row_key] if (lone := read_entry(self.out)) else None

    def _moved(self, given: Mapping[str, Sequence[Path]], unplaced: Collection[str]) -> list[Entry]:
        """The stored recordings that may now be given under one of the `unplaced` ids."""
        new_paths = {path.resolve() for video_id in unplaced for path in given[video_id]}

        def may_have_moved(old: Recording) -> bool:
            if not old.paths:
                return bool(old.parts) and old.video_id not in given
            return not old.is_at_hand() or not new_paths.isdisjoint(old.paths)

        return [e for e in (self.entries() if unplaced else ()) if may_have_moved(e.recording)]

    def maybe_renamed(self, given: Mapping[str, Sequence[Path]]) -> list[str]:
        """Those of the `given` ids whose files may be a stored recording that has moved."""

        def is_placed(video_id: str) -> bool:
            if not (entry := self.entry(video_id)):
                return self.folder(video_id).exists()
            # Some file systems take two ids that differ only in case for one folder.
            return entry.video_id != video_id or entry.recording.is_at_hand()

        unplaced = [video_id for video_id in given if not is_placed(video_id)]
        return unplaced if self._moved(given, unplaced) else []

    def _rename(self, entry: Entry, recording: Recording) -> Entry:
        folder, renamed = self.folder(recording.video_id), replace(entry, recording=recording)
        if recording.video_id != entry.video_id:
            move(self.folder(entry.video_id), folder)
        put_entry(folder, renamed)
        return renamed

    def follow_renames(
        self, given: Mapping[str, Sequence[Path]], recordings: Sequence[Recording]
    ) -> None:
        """Give stored results the id and place of those `recordings` that have their content.

        While the file that a result was made from is still in its place, another one is a copy, and
        both count. A result whose id is wanted, as when two names are swapped, steps aside.
        """
        moved = {e.video_id: e for e in self._moved(given, [one.video_id for one in recordings])}
        called = {video_id: video_id for video_id in moved}
        for recording in recordings:
            new = recording.video_id
            alike = [i for i, old in moved.items() if old.recording.content == recording.content]
            if not alike:
                continue
            old = new if new in alike else alike[0]
            if old != new and (in_the_way := self.entry(new)):
                free = (f"{new} (earlier {number})" for number in count(1))
                aside = next(name for name in free if not self.folder(name).exists())
                stepped = self._rename(in_the_way, replace(in_the_way.recording, video_id=aside))
                if not stepped.recording.parts:  # only the record of a failure
                    rmtree(self.folder(aside))
                elif moved.pop(new, None):
                    moved[aside], called[aside] = stepped, new
            self._rename(replace(moved.pop(old), failure=""), recording)
            if old != new:
                logger.warning(
                    "%s: is the same recording that was earlier called %s.", new, called[old]
                )

    def earlier(self, recording: Recording) -> Entry | None:
        """The entry that a result for `recording` replaces. Another video's is refused."""
        entry = self.entry(recording.video_id)
        if entry and not entry.failure and recording.is_another_than(entry.recording):
            raise InputError(
                f"{recording.paths[0]}: {self.out} already has another video with the id "
                f"`{recording.video_id}`, from {entry.recording.paths[0]}. Rename this one, or "
                "choose another --out."
            )
        return entry

    def record_failures(self, failures: Mapping[str, str], fresh: Sequence[str]) -> bool:
        """Keep each cause in its video's folder. Returns whether the tables are to be joined.

        A mistyped path or option must cost nothing. So an unchanged recording keeps its result, and
        a run that finished no `fresh` video changes nothing, unless a stored video's file did.
        """
        stored = filter(None, map(self.entry, failures))
        if not fresh and not any(entry.recording.has_changed() for entry in stored):
            return False
        for video_id, cause in failures.items():
            entry, folder = (
                self.entry(video_id) or Entry(Recording(video_id)),
                self.folder(video_id),
            )
            if entry.failure or not entry.network.hashes or entry.recording.has_changed():
                put_entry(folder, replace(entry, failure=cause))
        return True

    def listing(self, model: str, weights: Collection[str], fresh: Iterable[str]) -> Listing:
        """Every recording of the folder: to be joined, failed, or omitted.

        weights: the labels that may be joined.
        fresh: the ids that this run has finished.
        """
        joined, failures, omitted, finished = [], {}, dict[str, list[str]](), set(fresh)
        for entry in self.entries():
            if entry.video_id in finished:
                joined.append(entry)
            elif entry.failure:
                failures[entry.video_id] = entry.failure
            elif reason := self._why_omitted(entry, model, weights):
                omitted.setdefault(reason, []).append(entry.video_id)
            else:
                joined.append(entry)
        return Listing(joined, failures, omitted)

    def _why_omitted(self, entry: Entry, model: str, weights: Collection[str]) -> str:
        if entry.model != model:
            return (
                "its results are from another model or other settings, so run the command on the "
                "video again"
            )
        if entry.recording.has_changed():
            return "the file has changed since it was scored, so run the command on the video again"
        if not entry.network.is_intact(self.folder(entry.video_id)):
            return "its stored table was edited or deleted, so run the command on the video again"
        if entry.weights not in weights:
            return (
                "your function gave other results when it was scored, so run the command on the "
                "video again"
            )
        return ""

    def uncovered_notes(self) -> list[str]:
        """A note that names each folder with uncovered pictures, if there are any."""
        places = ["", "earlier*/", f"{VIDEOS}/*/", f"{VIDEOS}/*/earlier*/"]
        folders = [path.parent for place in places for path in self.out.glob(place + ENTRY)]
        names = [
            folder.relative_to(self.out.parent).as_posix()
            for folder in natsorted(folders)
            if (entry := read_entry(folder)) and entry.facts.get("uncovered")
            if any(folder.glob("*.html")) or any(folder.glob("*.mp4"))
        ]
        note = (
            f"Uncovered pictures, which may show names and faces, remain in {some_of(names)}. "
            "Run such a video again without --uncovered, or delete its earlier result."
        )
        return [note] if names else []

    def copies(self, signatures: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
        """For each video id, the others whose files show the same footage.

        What was compared once is remembered, so that only new files are searched for.
        """
        keys = {i: [key_of(text) for text in own] for i, own in signatures.items()}
        texts = dict(zip(chain(*keys.values()), chain(*signatures.values()), strict=True))
        record, order = self.out / RECORDS / "copies", list(texts)
        known = read_json(record) if record.is_file() else {}
        alike = {key: texts.keys() & set(known.get(key, ())) | {key} for key in order}
        if len(order) > 1 and (new := [key for key in order if key not in known]):
            everything = SignatureIndex.parsed(texts.values())
            sought = (
                everything if new == order else SignatureIndex.parsed(texts[key] for key in new)
            )
            for i, j in sought.shared_with(everything):
                alike[new[i]].add(order[j])
                alike[order[j]].add(new[i])
            write_json(record, {key: sorted(others) for key, others in alike.items()})
        owners = defaultdict(set)
        for video_id, own in keys.items():
            for key in own:
                owners[key].add(video_id)
        return {
            video_id: tuple(
                sorted(
                    {i for key in own for other in alike[key] for i in owners[other]} - {video_id}
                )
            )
            for video_id, own in keys.items()
        }

    @contextmanager
    def joining(self, entries: Sequence[Entry]) -> Iterator[Path]:
        """Yield where to write the joined tables. Those that would lose a row move to `earlier`."""
        row_keys, before = [entry.row_key for entry in entries], self.row_keys()
        extends = before is not None and set(before) <= set(row_keys)
        with writing_result(self.out, self.tables, self.inputs, extends=extends) as staging:
            write_json(staging / JOINED, row_keys)
            (staging / _PLACE).write_bytes(os.fsencode(self.out.resolve()))
            yield staging
