"""Ten-frame videos whose polyp is a red flash, and a detector for it."""

import numpy as np

from endocore.video import write_video

BOX = [10, 10, 40, 40]


def redness(picture):
    return [[*BOX, 0.9]] if picture[0, 0, 0] > 100 else []


def write_flash(path, red_frames=(3, 4, 8), seed=0):
    texture = np.random.default_rng(seed).integers(0, 90, (6, 8, 3), np.uint8)
    with write_video(path, 10, (64, 48)) as writer:
        for frame in range(10):
            picture = texture.repeat(8, axis=0).repeat(8, axis=1)
            picture[..., 0] += 150 * (frame in red_frames)
            writer.write(picture)


def write_flashes(folder, splits):
    """The polyp is in frames 3 and 4. The flash in frame 8 is a false alarm."""
    videos, boxes = ["video_id,path,split"], ["video_id,frame,polyp_id,x1,y1,x2,y2"]
    folder.mkdir(exist_ok=True)
    for seed, (name, split) in enumerate(splits.items()):
        write_flash(folder / f"{name}.mp4", seed=seed)
        videos.append(f"{name},{name}.mp4,{split}")
        boxes += [f"{name},{frame},1,{','.join(map(str, BOX))}" for frame in (3, 4)]
    (folder / "videos.csv").write_text("\n".join(videos))
    (folder / "boxes.csv").write_text("\n".join(boxes))
    return folder
