from pathlib import Path

import pytest
from pydantic import Field

from endocore.config import Settings, load_config, save_config
from endocore.errors import InputError
from endocore.training import TrainSettings


class Config(Settings):
    names: tuple[str, ...] = ()
    train: TrainSettings = TrainSettings()
    stages: tuple[TrainSettings, ...] = Field((TrainSettings(),), min_length=1)
    out: Path = Path()


def load(tmp_path, content, *overrides):
    path = tmp_path / "train.yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_config(Config, path, overrides)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    config = load(tmp_path, "names: [é]\r\ntrain:\r\n  lr: 1e-6\r\n".encode(encoding))
    assert (config.names, config.train.lr) == (("é",), 1e-6)


def test_numbers_and_names_stay_as_written(tmp_path):
    config = load(
        tmp_path, "names: [007, 1.10, no, 2024-01-02, 1:30, True, =]\ntrain: {steps: 0100}"
    )
    assert config.names == ("007", "1.10", "no", "2024-01-02", "1:30", "True", "=")
    assert config.train.steps == 100


def test_overrides_reach_sections_and_list_items(tmp_path):
    config = load(tmp_path, "names: [a, b]", "train.steps=7", "names.1=c", "train.clip_norm=null")
    assert (config.names, config.train.steps, config.train.clip_norm) == (("a", "c"), 7, None)


def test_an_override_changes_only_its_own_copy_of_an_alias(tmp_path):
    config = load(tmp_path, "train: &t {steps: 5}\nstages: [*t]", "stages.0.steps=7")
    assert (config.train.steps, config.stages[0].steps) == (5, 7)


def test_the_home_folder_and_a_section_with_its_keys_commented_out(tmp_path):
    config = load(tmp_path, "out: ~/runs\ntrain:\n  # lr: 1\n")
    assert config == Config(out=Path.home() / "runs")


def test_saved_config_reads_back(tmp_path):
    config = Config(names=("007", "null", "true"), train=TrainSettings(lr=1e-6))
    save_config(tmp_path / "saved.yaml", config)
    assert load_config(Config, tmp_path / "saved.yaml") == config


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("train: {lrr: 1}", "unknown key `train.lrr`; did you mean `lr`"),
        ("train: {lr: 1}\ntrain: {steps: 2}", "line 2: `train` is given twice"),
        ("train: {<<: {lr: 1}, steps: 2, steps: 3}", "line 1: `steps` is given twice"),
        ("train:\n  lr: 0,001", "`train.lr` is '0,001'"),
        ("train:\n  steps: 1,000", "`train.steps` is '1,000'"),
        ("train:\n  steps: 20.000", "line 2: 20.000 .* Write 20000 or 20"),
        ("stages: [{lrr: 1}]", r"did you mean `lr`\?$"),
        ("stages: []", "at least 1 item"),
        ("names: a", "write a list"),
        ("out:", "`out` is empty"),
        ("out:\xa0runs\nnames: [a]", "no-break space"),
        ("train: {lr: .nan}", "`train.lr`"),
        ("train:\n\tlr: 1", "indent with spaces"),
        ("", "expected `key: value` lines"),
        ("names: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("names: " + "[" * 600 + "]" * 600, "nested deeper"),
        ("names: &a [*a]", "nested deeper"),
        (BOMB, "more than the limit"),
        ("#" * (2 << 20), "larger than the limit"),
    ],
    ids=range(19),
)
def test_faults_name_their_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"train.yaml.*{message}"):
        load(tmp_path, content)


@pytest.mark.parametrize("override", ["train.lr", "names.5=x", "names.0.deep=x"])
def test_bad_override(tmp_path, override):
    with pytest.raises(InputError, match="Override"):
        load(tmp_path, "names: [a]", override)
