from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("tool", ["deep2", "ucmayo"])
def test_the_checkouts_configs_are_the_packaged_ones(tool):
    """They are copies, since links break in a Windows checkout."""
    packaged, checkout = ROOT / "src" / tool / "configs", ROOT / "configs" / tool
    assert not any(path.is_symlink() for path in (packaged, checkout, *packaged.iterdir()))
    texts = [{p.name: p.read_bytes() for p in folder.iterdir()} for folder in (packaged, checkout)]
    assert texts[0] == texts[1]
