"""The second screen: a detector's alerts on a local page, as they happen."""

from deep2.live.session import LiveSession, watch

__all__ = ["LiveSession", "watch"]
