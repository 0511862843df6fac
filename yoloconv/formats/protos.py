"""Declare protocol buffer messages in a few lines, so that writing a model needs none of its makers' libraries."""

from typing import Any, Literal

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
# For each field: its number and its type. "*" repeats it, "{}" makes it a map from strings, and "|" one of several.
Messages = dict[str, dict[str, tuple[int, str]]]


def declare(messages: Messages, syntax: Literal["proto2", "proto3"]) -> dict[str, Any]:
    """A class for each message. Fields that are not declared are carried along unread."""
    file = descriptor_pb2.FileDescriptorProto(name="yoloconv.proto", package="yoloconv", syntax=syntax)
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            _add_field(message, field, number, kind)
    classes = message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
    return {name: classes[f"yoloconv.{name}"] for name in messages}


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
    kind = kind.lstrip("*|")
    if kind[0].isupper():
        field.type = _Field.TYPE_MESSAGE
        field.type_name = f".yoloconv.{kind}"
    else:
        field.type = getattr(_Field, f"TYPE_{kind.upper()}")
