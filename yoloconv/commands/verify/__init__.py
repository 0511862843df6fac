"""Prove that an exported model computes what Darknet computes."""
