"""Counts that agree with their nouns."""


def plural(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count} {noun}{'es' if noun.endswith(('s', 'x')) else 's'}"


def brief(result: object, *names: str) -> str:
    """A `repr` of these attributes alone."""
    values = {name: getattr(result, name) for name in names}
    words = (f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}" for name, value in values.items())
    return f"<{type(result).__name__}: {', '.join(words)}>"
