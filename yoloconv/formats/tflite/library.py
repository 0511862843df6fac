"""The one place that imports LiteRT's schema."""

from yoloconv.errors import missing_package

try:
    from ai_edge_litert import schema_py_generated as schema
except ImportError as cause:
    raise missing_package("ai-edge-litert", "Work on a TFLite model", cause) from None

__all__ = ["schema"]
