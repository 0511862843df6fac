"""The one place that imports LiteRT's schema."""

from yoloconv.libraries import library_errors

with library_errors("Work on a TFLite model"):
    from ai_edge_litert import schema_py_generated as schema

__all__ = ["schema"]
