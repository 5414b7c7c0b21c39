"""Join two readers' annotations of the same videos, with a third reader's decisions."""

from deep2.data.annotators.merging import Merge, merge_annotations

__all__ = ["Merge", "merge_annotations"]
