"""Many pictures: finding them, video, running on several threads, the journal and the result files."""
