"""From pictures to frame grades, and from those to a video's score."""
