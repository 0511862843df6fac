"""Summarise a model file from any tool."""
