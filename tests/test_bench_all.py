"""The script that times everything must keep up with the commands and public functions."""

from importlib import import_module
from pathlib import Path


def test_a_command_or_function_without_a_job_is_named(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    script = import_module("bench_all")
    assert script.untimed() == []
    monkeypatch.delitem(script.JOBS, "merge")
    assert script.untimed() == ["deep2 data merge", "deep2.merge_annotations"]
