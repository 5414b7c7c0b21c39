"""Which packet of a file holds which frame, and when that frame is shown."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from endocore.video.container import damaged, open_container


@dataclass(frozen=True)
class Timeline:
    """Packets are numbered in file order, frames in presentation order."""

    packet_of_frame: np.ndarray
    edges: np.ndarray


def packets(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    return (packet for packet in container.demux(stream) if packet.size)


def scan(path: Path) -> Timeline:
    stamps = array("q")
    with open_container(path) as (container, stream):
        for packet in packets(container, stream):
            stamps.append(packet.pts or 0)
        tick = float(stream.time_base or 0)
        step = 1 / float(stream.guessed_rate or 25)
    if not stamps:
        raise damaged(path, "it has no frames")
    order = np.argsort(stamps, kind="stable")
    times = np.asarray(stamps)[order]
    starts = (times - times[0]) * tick
    return Timeline(order, np.append(starts, starts[-1] + step))
