"""Hide the secrets in URLs."""

import re

HIDDEN = "***"
# A URL that was taken for a path has lost a slash.
_SCHEME = r"\b(?!file:)[a-z][a-z0-9+]+:[/\\]{1,2}"
# Up to the last @, since people paste passwords unescaped. A token has no colon.
_LOGIN = re.compile(rf"(?i)({_SCHEME})(?:[^\s:/\\]*:(?:(?!\s\w+:/).)*|[^\s/\\]*)@")
_URL = re.compile(rf"(?i)({_SCHEME}[^\s/\\?]*)(\S*)")
_SECRET_PARAMETER = re.compile(r"(?i)((?:pass|pwd|pw|token|secret|key|sig|auth|credential)[a-z]*=|[?&]p=)[^&;]*")
_LONG_PART = re.compile(r"[\w%+~-]{16,}", re.ASCII)
_CHANGE_OF_KIND = re.compile(r"(?=[a-z][A-Z]|[a-zA-Z]\d|\d[a-zA-Z])")
_UNLIKE_WORDS = re.compile(r"[a-zA-Z\d]{16}|(\b[a-zA-Z\d]{4}-){3}")


def without_passwords(text: str) -> str:
    """The text with *** for the logins, tokens and stream keys of any URLs in it."""
    return _URL.sub(_without_keys, _LOGIN.sub(rf"\1{HIDDEN}@", text))


def keys_in(url: str) -> list[str]:
    """The long random parts of its path."""
    path = _LOGIN.sub(r"\1", url).partition("?")[0].partition("://")[2].partition("/")[2]
    return [part for part in _LONG_PART.findall(path) if _is_random(part)]


def _without_keys(url: re.Match[str]) -> str:
    host, rest = url.groups()
    body = rest.rstrip(":,.'")  # the sentence's own
    shown = _SECRET_PARAMETER.sub(rf"\1{HIDDEN}", body)
    shown = _LONG_PART.sub(lambda part: HIDDEN if _is_random(part[0]) else part[0], shown)
    return host + shown + rest[len(body) :]


def _is_random(part: str) -> bool:
    """A name such as h264Preview_01_main or IMG_20240101_120000 is not."""
    return bool(_UNLIKE_WORDS.search(part)) or len(_CHANGE_OF_KIND.findall(part)) >= 4
