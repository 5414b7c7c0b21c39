from pathlib import Path

import numpy as np
import pytest
import torch
from support.detectors import TINY_MODEL
from torchvision.models.detection._utils import BoxCoder, Matcher
from torchvision.ops import box_convert, box_iou, nms

from deep2.models import architectures
from deep2.models.architectures import build_network
from deep2.models.boxes import MIN_SCORE, anchors_by_level, decode
from deep2.models.loss import DetectionLoss, match_adaptively, match_by_iou
from deep2.models.memory import CELL_LIMIT, BottleneckLSTM
from deep2.models.spec import ModelSpec
from endocore.errors import InputError
from endocore.models.backbones import check_input_size, create_backbone


def network_of(**changes):
    torch.manual_seed(0)
    return build_network(ModelSpec(**TINY_MODEL | changes))


def clips_of(frames, batch, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(256, (frames, batch, 64, 64, 3), dtype=torch.uint8, generator=generator)


def anchors_of(spec):
    return torch.from_numpy(np.concatenate(anchors_by_level(spec)))


@pytest.fixture
def lstm_ssd():
    """With weights large enough for the memory to show in the output."""
    network = network_of(architecture="ssd", memory_strides=[16, 32])
    for memory in network.memories:
        torch.nn.init.normal_(memory.expand.weight)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    network.run_clips(clips_of(2, 8))
    return network.eval().requires_grad_(False)


def zero_state(network, batch):
    return [torch.zeros(shape) for shape in network.spec.state_shapes(batch)]


def test_the_default_is_the_papers_retinanet():
    spec = ModelSpec()
    assert [len(level) for level in anchors_by_level(spec)] == [
        9 * s * s for s in (80, 40, 20, 10, 5)
    ]
    with torch.device("meta"):
        network = build_network(spec)
    assert [conv[0].weight.shape for conv in network.class_head.convs] == [(256, 256, 3, 3)] * 4


@pytest.mark.parametrize("backbone", ["test_resnet", "test_convnext", "mobilenetv3_small_050"])
def test_there_is_an_output_for_every_anchor(backbone):
    shape = {"strides": [8, 16, 32, 64, 128], "anchor_ratios": [0.5, 2], "classes": ["a", "b", "c"]}
    network = network_of(backbone=backbone, **shape).eval()
    logits, offsets = network(clips_of(1, 2)[0])
    anchors = len(anchors_of(network.spec))
    assert (logits.shape, offsets.shape) == ((2, anchors, 3), (2, anchors, 4))


@pytest.mark.parametrize("kind", ["focal", "quality"])
@pytest.mark.parametrize("model", [{}, {"architecture": "ssd", "memory_strides": [16]}])
def test_polyp_free_frames_give_a_gradient_that_lowers_scores(kind, model):
    network = network_of(**model)
    with torch.autocast("cpu"):
        logits, offsets, *_ = network.run_clips(clips_of(2, 2))
        terms = DetectionLoss(network, kind, 0.25, 2)(logits, offsets, torch.full((4, 1, 5), -1.0))
    sum(terms.values()).backward()
    assert 0 < terms["class"] < 1
    assert terms["box"] == 0
    assert network.class_head.predict.bias.grad.min() > 0
    assert all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters())


def test_a_polyp_free_batch_is_scaled_like_the_batches_before_it():
    network = network_of()
    loss = DetectionLoss(network, "quality", 0.25, 2)
    outputs = network.run_clips(clips_of(1, 2))
    empty, boxed = torch.full((2, 1, 5), -1.0), torch.tensor([[[8, 8, 40, 40, 0.0]]] * 2)
    undivided = DetectionLoss(network_of(), "quality", 0.25, 2)(*outputs, empty)["class"]
    loss(*outputs, boxed)
    positives = network.state_dict()["positives_per_frame"].item()
    assert positives > 2
    assert loss(*outputs, empty)["class"].item() == pytest.approx(
        undivided.item() / (0.9 * positives)
    )


def test_iou_matching_agrees_with_torchvision():
    anchors = anchors_of(ModelSpec(size=128))
    truth = torch.tensor([[10.0, 12, 61, 50], [70, 61, 125, 120]])
    overlaps = box_iou(truth, box_convert(anchors, "cxcywh", "xyxy"))
    assert torch.equal(match_by_iou(truth, anchors), Matcher(0.5, 0.4, True)(overlaps))


def test_even_a_polyp_between_anchors_is_matched():
    levels = anchors_by_level(ModelSpec(**TINY_MODEL))
    anchors = torch.from_numpy(np.concatenate(levels))
    truth = torch.tensor([[30.5, 30.5, 33.5, 33.5]])
    matches = match_adaptively(truth, anchors, [len(level) for level in levels])
    assert (anchors[matches == 0, :2] - 32).abs().max() == 4


@pytest.mark.parametrize("seed", range(5))
def test_decoding_agrees_with_torchvision(seed):
    torch.manual_seed(seed)
    anchors = anchors_of(ModelSpec(**TINY_MODEL))
    logits, offsets = torch.randn(len(anchors), 2) * 3 - 5, torch.randn(len(anchors), 4) / 3
    boxes = BoxCoder((1, 1, 1, 1)).decode_single(offsets, box_convert(anchors, "cxcywh", "xyxy"))
    scores, labels = logits.sigmoid().max(dim=1)
    kept = [row for row in nms(boxes, scores, 0.5).tolist() if scores[row] > MIN_SCORE]
    found = decode(logits.numpy(), offsets.numpy(), anchors.numpy())
    np.testing.assert_allclose(found.boxes, boxes[kept], atol=1e-3)
    np.testing.assert_allclose(found.scores, scores[kept], atol=1e-6)
    assert found.labels.tolist() == labels[kept].tolist()


def test_fusing_averages_agreeing_anchors_and_demotes_a_lone_one():
    anchors = np.array([[50, 50, 20, 20]] * 4 + [[52, 50, 20, 20]] * 4 + [[10, 10, 8, 8]], float)
    logits = np.array([[0.0]] * 8 + [[np.log(4)]])
    found = decode(logits, np.zeros((9, 4)), anchors, fuse=True)
    np.testing.assert_allclose(found.boxes, [[41, 40, 61, 60], [6, 6, 14, 14]])
    np.testing.assert_allclose(found.scores, [0.5, 0.8 / 8])
    assert len(decode(logits - 20, np.zeros((9, 4)), anchors, fuse=True)) == 0


def test_freezing_holds_early_weights_and_their_statistics():
    network = network_of()
    network.freeze(8, depthwise=False)
    network.train()
    assert not network.backbone.layer2[0].conv1.weight.requires_grad
    assert not network.backbone.layer2[0].bn1.training
    assert network.backbone.layer3[0].conv1.weight.requires_grad
    assert network.backbone.layer3[0].bn1.training


def test_a_backbone_with_a_fixed_input_size_is_rebuilt_or_refused():
    network = network_of(backbone="test_vit2", strides=[16]).eval()
    assert network(clips_of(1, 2)[0])[0].shape == (2, 16, 1)
    fixed = create_backbone("test_vit2", pretrained=False, dynamic_img_size=False)
    with pytest.raises(InputError, match="own `size` of 160"):
        check_input_size(fixed, "test_vit2", 96)


def test_a_new_architecture_is_one_file(tmp_path, monkeypatch):
    folder = Path(architectures.__file__).parent
    (tmp_path / "architectures").mkdir()
    (tmp_path / "architectures/mine.py").write_text(
        (folder / "ssd.py").read_text().replace("nn.BatchNorm2d(", "nn.GroupNorm(4, ")
    )
    with pytest.raises(ValueError, match="one of own, retinanet, ssd"):
        network_of(architecture="mine")
    monkeypatch.setattr("deep2.models.spec.__file__", str(tmp_path / "spec.py"))
    monkeypatch.setattr(architectures, "__path__", [str(folder), str(tmp_path / "architectures")])
    assert isinstance(network_of(architecture="mine").laterals[0][1], torch.nn.GroupNorm)


def test_the_cell_has_the_published_size():
    assert sum(p.numel() for p in BottleneckLSTM(1024, 256).parameters()) == 604_928


def test_new_memory_leaves_a_single_frame_model_as_it_was():
    single = network_of(architecture="ssd").eval()
    recurrent = network_of(architecture="ssd", memory_strides=[8, 32]).eval()
    recurrent.load_state_dict(single.state_dict(), strict=False)
    images = clips_of(1, 2)[0]
    torch.testing.assert_close(recurrent(images, *zero_state(recurrent, 2))[:2], single(images))


@pytest.mark.parametrize("chunk", [1, 2, 3])
def test_chunked_equals_streamed(lstm_ssd, chunk):
    clips, state = clips_of(6, 2), zero_state(lstm_ssd, 2)
    whole = lstm_ssd.run_clips(clips, state)[0]
    parts = []
    for frames in clips.split(chunk):
        logits, _, *state = (
            lstm_ssd(frames[0], *state) if chunk == 1 else lstm_ssd.run_clips(frames, state)
        )
        parts.append(logits)
    torch.testing.assert_close(torch.cat(parts), whole, atol=1e-4, rtol=0)


def test_a_frame_reaches_only_later_frames_of_its_own_video(lstm_ssd):
    clips = clips_of(4, 2)
    changed = clips.clone()
    changed[1, 0] = 0
    before, after = (lstm_ssd.run_clips(c, zero_state(lstm_ssd, 2))[0] for c in (clips, changed))
    differs = (before != after).flatten(1).any(dim=1).view(4, 2)
    assert differs.tolist() == [[False, False], [True, False], [True, False], [True, False]]


def test_a_cell_that_never_forgets_stays_bounded():
    lstm = BottleneckLSTM(4, 2).requires_grad_(False)
    lstm.gates[1].bias.fill_(50)
    state = torch.zeros(1, 4, 2, 2)
    for _ in range(20):
        _, state = lstm(torch.ones(1, 4, 2, 2), state)
    assert state.max() == CELL_LIMIT
