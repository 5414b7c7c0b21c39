import pytest
import torch

from deep2.models.architectures import build_network
from deep2.models.card import STARTERS, DetectorCard
from deep2.models.narrowing import inverted_blocks, keep_channels, prune
from deep2.models.spec import ModelSpec
from deep2.training.config import TrainConfig
from deep2.training.recipe import ShippedNetwork
from endocore.errors import InputError
from endocore.models.folder import read_card

SMALL = {"architecture": "ssd", "backbone": "mobilenetv3_small_100", "size": 64, "channels": 8}


def test_a_network_rebuilt_from_its_widths_gives_what_the_kept_channels_gave():
    torch.manual_seed(0)
    network = build_network(ModelSpec(**SMALL)).eval()
    blocks, picture = inverted_blocks(network.backbone), torch.randn(1, 3, 64, 64)
    with torch.no_grad():
        for block in blocks:
            block.conv_pwl.weight[:, ::2] = 0
            if hasattr(block.se, "conv_reduce"):
                block.se.conv_reduce.weight[:, ::2] = 0
        expected = network.backbone(picture)
        for block in blocks:
            keep_channels(block, torch.arange(1, block.conv_pwl.in_channels, 2))
        widths = [block.conv_pwl.in_channels for block in blocks]
        narrow = build_network(ModelSpec(**SMALL, block_widths=widths)).eval()
        narrow.load_state_dict(network.state_dict())
        torch.testing.assert_close(narrow.backbone(picture), expected)


def test_pruning_loses_nothing_where_each_channel_has_a_twin():
    torch.manual_seed(0)
    backbone = build_network(ModelSpec(**SMALL)).backbone
    blocks, pictures = inverted_blocks(backbone), torch.randn(72, 3, 64, 64)
    widths = [block.conv_pwl.in_channels for block in blocks]
    # One block with a squeeze-and-excitation gate and one without. Twins are neighbours, so
    # keeping the first half would not do.
    for place in (0, 1):
        widths[place] //= 2
        keep_channels(blocks[place], torch.arange(widths[place]).repeat_interleave(2))
    with torch.no_grad():
        expected = backbone.eval()(pictures[:8])[2]
        prune(backbone, widths, pictures[8:])
        error = backbone(pictures[:8])[2] - expected
    assert [block.conv_pwl.in_channels for block in blocks] == widths
    assert error.norm() < 0.05 * expected.norm()


def test_a_run_that_began_with_the_unpruned_starter_can_start_from_todays():
    spec, picture, maps = (
        read_card(STARTERS["starter"], DetectorCard).model,
        torch.randn(1, 3, 64, 64),
        [],
    )
    for widths in (spec.block_widths, ()):
        model = spec.model_copy(update={"block_widths": widths})
        config = TrainConfig(out="run", data={"train": ["set"]}, model=model, init="starter")
        network, _ = ShippedNetwork().start(config, STARTERS["starter"], resuming=False)
        maps.append(network.eval().backbone(picture))
    torch.testing.assert_close(*maps, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("widths", [[8], [10_000] * 10])
def test_widths_of_another_backbone_are_refused(widths):
    with pytest.raises(InputError, match="`block_widths` does not fit"):
        build_network(ModelSpec(**SMALL, block_widths=widths))
