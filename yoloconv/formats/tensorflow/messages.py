"""The protocol buffer messages of a frozen graph, declared here so that our own files need no TensorFlow.

Only the fields that we use are declared, with TensorFlow's numbers. Others are carried along unread.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
# For each field: its number and its type. "*" repeats it, "{}" makes it a map from strings, and "|" one of several.
_MESSAGES = {
    "Dim": {"size": (1, "int64")},
    "TensorShapeProto": {"dim": (2, "*Dim"), "unknown_rank": (3, "bool")},
    "TensorProto": {
        "dtype": (1, "int32"),
        "tensor_shape": (2, "TensorShapeProto"),
        "tensor_content": (4, "bytes"),
        "float_val": (5, "*float"),
        "int_val": (7, "*int32"),
    },
    "ListValue": {"i": (3, "*int64"), "shape": (7, "*TensorShapeProto")},
    "AttrValue": {
        "list": (1, "|ListValue"),
        "s": (2, "|bytes"),
        "i": (3, "|int64"),
        "f": (4, "|float"),
        "b": (5, "|bool"),
        "type": (6, "|int32"),
        "shape": (7, "|TensorShapeProto"),
        "tensor": (8, "|TensorProto"),
    },
    "NodeDef": {"name": (1, "string"), "op": (2, "string"), "input": (3, "*string"), "attr": (5, "{}AttrValue")},
    "VersionDef": {"producer": (1, "int32")},
    "FunctionDefLibrary": {"function": (1, "*bytes")},
    "GraphDef": {"node": (1, "*NodeDef"), "library": (2, "FunctionDefLibrary"), "versions": (4, "VersionDef")},
    "TensorInfo": {"name": (1, "string"), "dtype": (2, "int32"), "tensor_shape": (3, "TensorShapeProto")},
    "SignatureDef": {"inputs": (1, "{}TensorInfo"), "outputs": (2, "{}TensorInfo"), "method_name": (3, "string")},
    "MetaInfoDef": {"tags": (4, "*string")},
    "MetaGraphDef": {
        "meta_info_def": (1, "MetaInfoDef"),
        "graph_def": (2, "GraphDef"),
        "signature_def": (5, "{}SignatureDef"),
    },
    "SavedModel": {"saved_model_schema_version": (1, "int64"), "meta_graphs": (2, "*MetaGraphDef")},
}
PRODUCER = 134  # TensorFlow 1.15. Below 22, readers take a placeholder's shape less strictly.
DTYPES = {"float32": 1, "int32": 3, "uint8": 4, "string": 7, "int64": 9, "bool": 10}


def _add_field(message: Any, name: str, number: int, kind: str) -> None:
    field = message.field.add(
        name=name, number=number, label=_Field.LABEL_REPEATED if kind[0] in "*{" else _Field.LABEL_OPTIONAL
    )
    if kind[0] == "|":
        field.oneof_index = 0
        if not message.oneof_decl:
            message.oneof_decl.add(name="value")
    if kind[0] == "{":
        entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry", options={"map_entry": True})
        _add_field(entry, "key", 1, "string")
        _add_field(entry, "value", 2, kind[2:])
        kind = f"{message.name}.{entry.name}"
    if (kind := kind.lstrip("*|"))[0].isupper():
        field.type, field.type_name = _Field.TYPE_MESSAGE, f".yoloconv.{kind}"
    else:
        field.type = getattr(_Field, f"TYPE_{kind.upper()}")


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="yoloconv.proto", package="yoloconv", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            _add_field(message, field, number, kind)
    return dict(message_factory.GetMessages([file], descriptor_pool.DescriptorPool()))


_CLASSES = _classes()
GraphDef, SavedModel = _CLASSES["yoloconv.GraphDef"], _CLASSES["yoloconv.SavedModel"]
