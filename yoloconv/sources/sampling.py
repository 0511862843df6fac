"""Which frames of a video or a live source are taken."""

from dataclasses import dataclass

from yoloconv.choices import RECONNECT_SECONDS
from yoloconv.errors import UsageError


@dataclass(frozen=True)
class Sampling:
    stride: int = 1
    max_frames: int | None = None  # of each source
    reconnect_seconds: float = RECONNECT_SECONDS

    def __post_init__(self) -> None:
        for name, value in (("--stride", self.stride), ("--max-frames", self.max_frames)):
            if value is not None and value < 1:
                raise UsageError(f"{name} is {value}. Use at least 1.")
        if not self.reconnect_seconds >= 0:
            raise UsageError(f"--reconnect is {self.reconnect_seconds}. Use a number of seconds, 0 or inf.")

    def resume_key(self) -> dict[str, int | None]:
        return {"stride": self.stride if self.stride > 1 else None, "max_frames": self.max_frames}
