"""From tags to the boxes that the head learns from."""
