"""One small annotated study, and writers that lay it out as each format's owners do."""

import json

import numpy as np
import pytest
from PIL import Image

from endocore.errors import InputError
from endocore.video import write_video

WIDTH, HEIGHT, FRAMES, FPS = 80, 64, 12, 30
# Video 1's polyp leaves and comes back; video 3 is polyp-free.
TRUTH = {
    1: {frame: (10 + frame, 20, 30 + frame, 44) for frame in (2, 3, 4, 8, 9)},
    2: {frame: (40, 8 + frame, 72, 32 + frame) for frame in (0, 1, 9, 10, 11)},
    3: {},
}
BOX_HEADER = "video_id,frame,polyp_id,x1,y1,x2,y2\n"


def refusal(call, *arguments, **options):
    with pytest.raises(InputError) as caught:
        call(*arguments, **options)
    return str(caught.value)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def pixels(seed):
    return np.random.default_rng(seed).integers(60, 200, (HEIGHT, WIDTH, 3), np.uint8)


def picture(path, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels(seed)).save(path)
    return path


def mask(path, *boxes, level=255):
    values = np.zeros((HEIGHT, WIDTH), np.uint8)
    for x1, y1, x2, y2 in filter(None, boxes):
        values[y1:y2, x1:x2] = level
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path, quality=95)


def movie(path, frames=FRAMES, fps=FPS, times=None, seed=0):
    with write_video(path, fps, (WIDTH, HEIGHT), preset="ultrafast") as writer:
        for frame in range(frames):
            writer.write(pixels([seed, frame]), times and times[frame])
    return path


def tables(folder, videos="video_id,fps,frames\nv,25,100\n", boxes="", **others):
    for name, text in {"videos": videos, "boxes": BOX_HEADER + boxes, **others}.items():
        put(folder / f"{name}.csv", text)
    return folder


def each_frame():
    return [(v, frame, boxes.get(frame)) for v, boxes in TRUTH.items() for frame in range(FRAMES)]


def each_box():
    return [row for row in each_frame() if row[2]]


def joined(numbers, separator=","):
    return separator.join(map(str, numbers))


def xywh(box, origin=0):
    return [box[0] + origin, box[1] + origin, box[2] - box[0], box[3] - box[1]]


def centred(box):
    x, y, width, height = xywh(box)
    return [(x + width / 2) / WIDTH, (y + height / 2) / HEIGHT, width / WIDTH, height / HEIGHT]


def bndbox(box):
    x1, y1, x2, y2 = box
    return f"<bndbox><xmin>{x1}</xmin><xmax>{x2}</xmax><ymin> {y1}</ymin><ymax>{y2}</ymax></bndbox>"


def voc_xml(objects):
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return f"<annotation>{size}{''.join(f'<object>{o}</object>' for o in objects)}</annotation>"


def native(root):
    for video in TRUTH:
        movie(root / f"v{video}.mp4", seed=video)
    videos = "video_id,path\n" + "".join(f"v{video},v{video}.mp4\n" for video in TRUTH)
    return tables(root, videos, "".join(f"v{v},{f},1,{joined(b)}\n" for v, f, b in each_box()))


def real_colon(root):
    names = {1: "001-001", 2: "001-012", 3: "002-013"}
    info = "unique_video_name,age,sex,endoscope_brand,fps,num_frames,num_lesions,bbps\n"
    rows = "".join(
        f"{name},60,male,Olympus,{FPS},{FRAMES},1,9\n" for name in [*names.values(), "004-001"]
    )
    put(root / "video_info.csv", info + rows)
    lesions = (
        "unique_object_id,unique_video_name,size [mm],site,histology_extended,histology_class\n"
    )
    put(root / "lesion_info.csv", lesions + "001-001_1,001-001,4,sigma,tubular adenoma,AD\n")
    for video, frame, box in each_frame():
        name = names[video]
        stem = f"{name}_{frame}" + ".0" * (video == 2)
        folder = {1: "{0}_annotations", 2: "{0}_annotation", 3: "{0}_annotations/{0}_annotations"}
        picture(root / f"{name}_frames" / f"{stem}.jpg", [video, frame])
        lesion = f"<name>lesion</name><unique_id>{name}_1</unique_id><box_id>{frame}</box_id>"
        put(
            root / folder[video].format(name) / f"{stem}.xml",
            voc_xml([lesion + bndbox(box)] if box else []),
        )
    return root


def sun_stem(video, frame):
    """Plain or natural sorting of these names gives the wrong order."""
    segment, place = divmod(frame, 4)
    part, section = [(1, 2), (1, 10), (2, 1)][segment]
    return f"case_M_2018_0U{video}_1_00{9 - segment}_00{part}-1_a{section}_ayy_image{place + 1:04}"


def sun(root):
    lines = {1: "", 2: ""}
    for video, frame, box in each_frame():
        case = f"positive_part{video}/case{video}" if video < 3 else "negative_part1/case1"
        name = picture(root / f"sundatabase_{case}/{sun_stem(video, frame)}.jpg").name
        if video < 3:
            lines[video] += f"{name} {joined(box)},0\n" if box else f"{name} 1,1,9,9,1\n"
    for video, text in lines.items():
        put(root / f"sundatabase_positive_part1/annotation_txt/case{video}.txt", text)
    return root


def sun_seg(root):
    for video, frame, box in each_frame():
        clip, stem = f"case{video}_{frame // 6 + 1}", sun_stem(video, frame)
        picture(root / f"TrainDataset/Frame/{clip}/{stem}.jpg")
        mask(root / f"TrainDataset/GT/{clip}/{stem}.png", box)
    wrong = {"images": [], "annotation": [{"id": sun_stem(1, 2), "bbox": [20, 12, 20, 24]}]}
    put(root / "TrainDataset/Detection/bbox_annotation.json", wrong)
    return root


def ldpolypvideo(root):
    for video, frame, box in each_frame():
        picture(root / f"TrainValid/Images/{video}/{frame + 1:04}.jpg")
        text = f"1\n{joined(box, ' ')}\n" if box else "0\n"
        put(root / f"TrainValid/Annotations/{video}/{frame + 1:04}.txt", text)
    return root


def polypgen(root):
    for video, frame, box in each_frame():
        home = root / f"sequenceData/positive/seq{video}"
        picture(home / f"images_seq{video}/clip_{frame * 5}.jpg")
        mask(home / f"masks_seq{video}/clip_{frame * 5}_mask.jpg", box)
        put(home / f"masks_seq{video}/clip_{frame * 5}.txt", "stray")
    return root


def cvc_video(root):
    for video, frame, box in each_frame():
        home = root / f"CVC-VideoClinicDBtrain_valid/{video}"
        picture(
            home / "images" / f"{video}_{frame + 1}.png"
            if video == 2
            else home / f"{video}-{frame + 1}.png"
        )
        mask(
            home / "masks" / f"{video}_{frame + 1:04}_polyp.png"
            if video == 2
            else home / f"{video}-{frame + 1}_mask.png",
            box,
        )
    return root


def cvat_task(name="v", frames=FRAMES, extra=""):
    return (
        f"<task>{extra}<name>{name}</name><size>{frames}</size><mode>interpolation</mode>"
        f"<original_size><width>{WIDTH}</width><height>{HEIGHT}</height></original_size></task>"
    )


def cvat_box(frame, box=(10, 10, 30, 30), outside=0, inner=""):
    corners = " ".join(f'{n}="{v}"' for n, v in zip(("xtl", "ytl", "xbr", "ybr"), box, strict=True))
    return f'<box frame="{frame}" outside="{outside}" occluded="1" {corners}>{inner}</box>'


def cvat_xml(meta, *tracks):
    """Each track is its boxes, or those with its further attributes."""
    pairs = [(track, 'label="polyp"') if isinstance(track, str) else track for track in tracks]
    body = "".join(
        f'<track id="{n}" {more}>{boxes}</track>' for n, (boxes, more) in enumerate(pairs)
    )
    return f"<annotations><version>1.1</version><meta>{meta}</meta>{body}</annotations>"


def cvat(root):
    """A project export, whose frame numbers run on from task to task."""
    tasks = "".join(cvat_task(f"v{video}", extra=f"<id>{video}</id>") for video in TRUTH)
    tracks = []
    for video in (1, 2):
        boxes, offset = TRUTH[video], (video - 1) * FRAMES
        shapes = [cvat_box(frame + offset, box) for frame, box in boxes.items()]
        shapes += [cvat_box(f + 1 + offset, b, 1) for f, b in boxes.items() if f + 1 not in boxes]
        tracks.append(("".join(shapes), f'label="polyp" task_id="{video}"'))
    put(root / "annotations.xml", cvat_xml(f"<project><tasks>{tasks}</tasks></project>", *tracks))
    return root


def keyframe(frame, box, enabled):
    shares = np.divide(xywh(box), [WIDTH, HEIGHT] * 2) * 100
    return {"frame": frame, "enabled": enabled} | dict(
        zip(("x", "y", "width", "height"), shares, strict=True)
    )


def label_studio_task(name, keys, frames=FRAMES, seconds=FRAMES / FPS):
    value = {"labels": ["polyp"], "framesCount": frames, "duration": seconds, "sequence": keys}
    result = [{"id": "rA1", "type": "videorectangle", "value": value}] if keys else []
    data = {"clip": f"/data/upload/1/ab12cd34-{name}.mp4"}
    return {"id": 1, "data": data, "annotations": [{"result": result}]}


def label_studio(root):
    tasks = []
    for video, boxes in TRUTH.items():
        movie(root / f"v{video}.mp4")
        ends = {f: b for f, b in boxes.items() if f - 1 not in boxes or f + 1 not in boxes}
        keys = [keyframe(frame + 1, box, frame + 1 in boxes) for frame, box in ends.items()]
        tasks.append(label_studio_task(f"v{video}", keys))
    return put(root / "project.json", tasks)


def coco(root, as_videos=False):
    images, annotations = [], []
    for number, (video, frame, box) in enumerate(each_frame()):
        name = picture(root / f"images/v{video}_{frame:02}.jpg").name
        images.append({"id": number, "file_name": name, "width": WIDTH, "height": HEIGHT})
        images[-1] |= {"video_id": video, "frame_id": frame} if as_videos else {}
        if box:
            annotations.append(
                {"image_id": number, "category_id": 0, "bbox": xywh(box), "instance_id": video}
            )
    content = {
        "images": images,
        "annotations": annotations,
        "categories": [{"id": 0, "name": "polyp"}],
    }
    content |= {"videos": [{"id": v, "name": f"v{v}"} for v in TRUTH]} if as_videos else {}
    put(root / "annotations/instances.json", content)
    return root


def coco_vid(root):
    return coco(root, as_videos=True)


def mot(root):
    for video, boxes in TRUTH.items():
        sizes = f"seqLength={FRAMES}\nimWidth={WIDTH}\nimHeight={HEIGHT}\n"
        put(root / f"v{video}/seqinfo.ini", f"[Sequence]\nframeRate={FPS}\n{sizes}")
        rows = [f"{frame + 1},1,{joined(xywh(box, 1))},1,1,1\n" for frame, box in boxes.items()]
        put(root / f"v{video}/gt/gt.txt", "".join(rows))
    return root


def yolo(root):
    for video, frame, box in each_frame():
        picture(root / f"images/val/v{video}_{frame:02}.jpg")
        if box:
            put(root / f"labels/val/v{video}_{frame:02}.txt", f"0 {joined(centred(box), ' ')}\n")
    put(root / "data.yaml", "path: ../datasets/elsewhere\nval: ../images/val\nnames:\n  0: polyp\n")
    return root


def voc(root, stem="v{}_{:02}"):
    for video, frame, box in each_frame():
        picture(root / "JPEGImages" / f"{stem.format(video, frame)}.jpg")
        thing = "<name>polyp</name><trackid>0</trackid>" + (bndbox(box) if box else "")
        put(root / "Annotations" / f"{stem.format(video, frame)}.xml", voc_xml([thing]))
    return root


def imagenet_vid(root):
    return voc(root, "v{}/{:06}")


def kvasir_seg(root):
    entries = {}
    for video, frame, box in each_frame():
        stem = picture(root / f"images/v{video}_{frame:02}.jpg").stem
        boxes = [dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))] if box else []
        entries[stem] = {"width": WIDTH, "height": HEIGHT, "bbox": boxes}
    put(root / "kavsir_bboxes.json", entries)
    return root


def masks(root):
    for video, frame, box in each_frame():
        picture(root / f"Original/v{video}_{frame:02}.tif")
        mask(root / f"Ground Truth/v{video}_{frame:02}.png", box, (0, 0, 2, 3))
    return root


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
