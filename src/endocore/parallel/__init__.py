"""Work spread over threads, videos and machines."""
