"""Files, lists, videos and feeds, as a sequence of pictures."""
