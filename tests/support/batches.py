"""Training batches without a run around them."""

from deep2.training.data.batches import Batches, frames_to_read
from deep2.training.data.frame_cache import FrameCache


def cached_batches(dataset, negatives, config, folder):
    read = frames_to_read(dataset, negatives, config)
    wanted = [(dataset.open(video_id), frames) for video_id, frames in read.items()]
    cached = FrameCache(folder, config.model.size).fill(wanted)
    return Batches(dataset, negatives, config, dict(zip(read, cached, strict=True)).get)
