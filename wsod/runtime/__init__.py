"""What a process has to work with: threads, progress and control groups."""
