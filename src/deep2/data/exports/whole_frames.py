"""What exports say of their pictures, and how they name a video's frames."""

FRAME_MARK = "-frame"
WHOLE_FRAMES = (
    "The pictures are whole frames, uncropped. They show whatever the recorder printed, such as a "
    "patient's name."
)
