"""The search for subtle polyps: a reader classes the false alarms of polyp-free procedures."""

from deep2.review.answers import Findings, read_review
from deep2.review.page import make_review
from deep2.review.record import CLASSES, Review

__all__ = ["CLASSES", "Findings", "Review", "make_review", "read_review"]
