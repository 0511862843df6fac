"""Round a graph to int8 or fp16 without losing its accuracy. docs/smaller.md explains the method."""
