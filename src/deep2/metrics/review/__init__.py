"""What a review of false alarms shows, and what a reader's answers come to."""
