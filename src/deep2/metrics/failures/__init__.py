"""Why polyps were missed and alarms were false, and what the frames of those hold."""
