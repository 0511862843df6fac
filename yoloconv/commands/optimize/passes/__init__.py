"""Rewrites of a frozen graph. Each pass is a function that says whether it changed anything."""
