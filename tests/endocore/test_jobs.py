import threading
from functools import partial

import pandas as pd
import pytest

from endocore.errors import InputError
from endocore.parallel import cluster
from endocore.parallel.cluster import open_cluster
from endocore.parallel.jobs import run_jobs
from endocore.parallel.lanes import WAITING_ITEMS, in_order, usable_cores


def test_results_keep_their_order_when_later_ones_finish_first():
    second_is_done = threading.Event()

    def work(item):
        if item == 0:
            assert second_is_done.wait(20)
        second_is_done.set()
        return -item

    assert list(in_order(work, range(30), 2)) == [-item for item in range(30)]


def test_only_a_few_items_are_drawn_ahead():
    drawn = []
    items = (drawn.append(item) or item for item in range(1000))
    for result in in_order(int, items, 3):
        assert len(drawn) - result <= 3 + WAITING_ITEMS + 1


@pytest.mark.parametrize("failing", ["work", "items"])
def test_an_error_reaches_the_caller_and_leaves_no_thread(failing):
    def check(item):
        if item == 20:
            raise InputError("damaged")

    before = set(threading.enumerate())
    work, items = (check, range(99)) if failing == "work" else (str, map(check, range(99)))
    with pytest.raises(InputError, match="damaged"):
        list(in_order(work, items, 2))
    assert set(threading.enumerate()) <= before


def test_a_stated_share_of_the_cores_is_kept_to(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    every = usable_cores()
    for share, expected in [("1", 1), ("9999", every), ("0", every), ("4,2", every)]:
        monkeypatch.setenv("OMP_NUM_THREADS", share)
        assert usable_cores() == expected


@pytest.mark.parametrize("lanes", [1, 2])
def test_a_rerun_does_only_what_was_not_finished(tmp_path, lanes):
    ran, broken = [], {2}

    def job(number):
        ran.append(number)
        yield pd.DataFrame({"value": [number]})
        if number in broken:
            raise InputError("stopped halfway")
        yield pd.DataFrame({"value": [-number]})

    jobs = {f"key{number}": partial(job, number) for number in range(3)}
    with pytest.raises(InputError):
        list(run_jobs(jobs, tmp_path, "", lanes=lanes))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["key0.parquet", "key1.parquet"]
    ran.clear()
    broken.clear()
    kept = list(run_jobs(jobs, tmp_path, "", lanes=lanes))
    assert ran == [2]
    assert [table["value"].tolist() for table in kept] == [[0, 0], [1, -1], [2, -2]]
    for table, fresh in zip(kept, run_jobs(jobs, None, "", lanes=lanes), strict=True):
        pd.testing.assert_frame_equal(table, fresh)


def test_a_cluster_is_opened_only_on_request_and_names_its_extra(monkeypatch):
    monkeypatch.setattr(cluster, "find_spec", lambda name: None)
    with open_cluster(None) as opened:
        assert opened is None
    with pytest.raises(InputError, match=r"\[ray\]"), open_cluster("local"):
        pass
