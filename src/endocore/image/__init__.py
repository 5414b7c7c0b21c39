"""Pictures: what may be shown, effects and drawing."""
