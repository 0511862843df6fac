"""The messages of a frozen graph: the fields that we use, with TensorFlow's numbers."""

from yoloconv.formats.protos import Messages, declare

_MESSAGES: Messages = {
    "Dim": {"size": (1, "int64")},
    "TensorShapeProto": {"dim": (2, "*Dim"), "unknown_rank": (3, "bool")},
    "TensorProto": {
        "dtype": (1, "int32"),
        "tensor_shape": (2, "TensorShapeProto"),
        "tensor_content": (4, "bytes"),
        "float_val": (5, "*float"),
        "int_val": (7, "*int32"),
    },
    "ListValue": {"i": (3, "*int64")},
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
DTYPES = {"float32": 1, "int32": 3, "uint8": 4, "string": 7, "int64": 9, "bool": 10, "float64": 2}

_CLASSES = declare(_MESSAGES, "proto3")
GraphDef = _CLASSES["GraphDef"]
SavedModel = _CLASSES["SavedModel"]
