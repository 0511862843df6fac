"""Read a section's values as Darknet's `option_find_*` do, noting what looks unintended."""

import difflib
import re
from collections.abc import Collection

from yoloconv.darknet import limits
from yoloconv.darknet.sections import Option, Section
from yoloconv.errors import CfgError, Message

_INTEGER = re.compile(r"[+-]?[0-9]+")
_REAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_LARGEST = 2**31 - 1

# Keys that only training or tracking reads. Any other key that nothing asks for gets a warning.
_TRAINING_KEYS = frozenset(
    """
    B1 B2 absolute adam adversarial_lr angle aspect assisted_excitation attention augment_speed
    batch batches_per_cycle batches_cycle_mult bias_match bin_output blur burn_in burnin_update center
    class_scale clip cls_normalizer contrastive contrastive_color contrastive_jit_flip coord_scale
    counters_per_class cutmix decay delta_normalizer dets_for_show dets_for_track dont_update dontsave
    dropblock dropblock_size_abs dropblock_size_rel dynamic_minibatch ema_alpha embedding_dim
    embedding_layer eps equidistant_point exposure flip focal_loss forced gamma gaussian_noise
    grad_centr hue ignore_thresh init_sequential_subdivisions inputs iou_loss iou_normalizer iou_thresh
    iou_thresh_kind jitter label_smooth_eps learning_rate learning_rate_min log loss_scale map mask_scale
    max max_batches max_chart_loss max_crop max_delta max_epochs max_ratio min_crop min_ratio mixup
    momentum mosaic mosaic_bound noloss noobject_scale notruth num_sigmas_reject_badlabels
    obj_normalizer object_scale objectness_smooth onlyforward optimized_memory policy power probability
    random ratio reorg rescore resize resize_step rotate saturation scale scales seq_scales
    sequential_subdivisions sgdr_cycle sgdr_mult shift sim_thresh smooth step steps stopbackward stretch
    stretch_sway subdivisions sway thresh time_steps track track_ciou_norm track_history_size
    train_only_bn truth truth_thresh try_fix_nan type uc_normalizer unsupervised use_cuda_graph
    weights_reject_freq badlabels_rejection_percentage workspace_size_limit_MB yolo_layer
    """.split()  # noqa: SIM905
)


class SectionOptions:
    """The options of one section. `layer` is None for [net]."""

    def __init__(self, path: str, section: Section, layer: int | None) -> None:
        self.section = section
        self.warnings: list[Message] = []
        self._path = path
        self._label = f"[{section.name}]" if layer is None else f"layer {layer} [{section.name}]"
        self._asked: set[str] = set()
        self._first: dict[str, Option] = {}
        for option in section.options:
            if option.value != "":  # Darknet drops "key="
                self._first.setdefault(option.key, option)

    def place(self, key: str | None = None) -> str:
        option = self._first.get(key or "")
        return f"{self._path}:{(option or self.section).line}: {self._label}"

    def error(self, problem: str, help: str, key: str | None = None) -> CfgError:
        return CfgError(f"{self.place(key)}: {problem}", help)

    def warn(self, problem: str, help: str, key: str | None = None) -> None:
        self.warnings.append(Message(f"{self.place(key)}: {problem}", help))

    def allow(self, *keys: str) -> None:
        """Accept keys that have no effect here."""
        self._asked.update(keys)

    def text(self, key: str) -> str | None:
        self._asked.add(key)
        option = self._first.get(key)
        return option.value if option else None

    def integer(self, key: str, default: int, minimum: int = -_LARGEST) -> int:
        text = self.text(key)
        value = default if text is None else int(self._number(key, text, _INTEGER))
        if value < minimum:
            found = "is missing" if text is None else f"is {value}"
            raise self.error(f"{key} {found}.", f"Set it to a whole number of at least {minimum}.", key)
        return value

    def flag(self, key: str) -> bool:
        return self.integer(key, 0) != 0

    def real(self, key: str, default: float) -> float:
        text = self.text(key)
        return default if text is None else self._number(key, text, _REAL)

    def integers(self, key: str, *, ends_at_comment: bool = False) -> list[int]:
        return [int(value) for value in self._numbers(key, _INTEGER, ends_at_comment)]

    def reals(self, key: str, *, ends_at_comment: bool = False) -> list[float]:
        return self._numbers(key, _REAL, ends_at_comment)

    def choice(self, key: str, known: Collection[str], default: str, fallback: str) -> str:
        """A name from `known`. Darknet compares the whole value and takes `fallback` for any other."""
        text = self.text(key)
        if text is None or text in known:
            return text or default
        bare = re.split("[#;]", text)[0]
        close = difflib.get_close_matches(bare[:60].lower(), known, 1)
        advice = f"If you meant {close[0]}, write just that. " if close else ""
        if key == "activation" and text == "silu":
            advice = ""  # it is no slip, but a sign of another trainer, which is asked about
        if bare in known:
            advice = "A cfg has no inline comments: move the comment to a line of its own. "
        self.warn(
            f"{key}={text[:60]!r} is unknown to Darknet, which uses {fallback}, and so does this conversion.",
            f"{advice}Weights that Darknet trained with this very file need it left as it is.",
            key,
        )
        return fallback

    def note_ignored_lines(self) -> None:
        """Call once every key has been asked for."""
        for option in self.section.options:
            if why := self._why_ignored(option):
                self.warnings.append(Message(f"{self._path}:{option.line}: {self._label}: {why.problem}", why.help))

    def _why_ignored(self, option: Option) -> Message | None:
        key = option.key[:60]
        first = self._first.get(option.key)
        if option.value is None:
            hides = f" It also hides any later {key}= in this section." if key in self._asked else ""
            return Message(f"the stray line {key!r} has no '=' and is ignored.{hides}", "Correct or delete it.")
        if key in self._asked:
            if first is None:
                return Message(f"{key} has no value, so its default is used.", "Give it that of the training.")
            if option.value and first.value is not None and first.value != option.value:
                return Message(
                    f"{key} is repeated with another value. As in Darknet, the first one counts "
                    f"({first.value[:60]!r} on line {first.line}).",
                    "Delete one of them.",
                )
            return None
        if key in _TRAINING_KEYS:
            return None
        # Suggestions are slow, and a file with hundreds of unknown keys is not helped by them.
        known = self._asked | _TRAINING_KEYS if len(self.warnings) < 5 else set()
        close = difflib.get_close_matches(key.lower(), sorted(known), 1, 0.75)
        advice = f"Did you mean {close[0]}?" if close else "Check whether the fork that trained it reads that key."
        return Message(f"the unknown key {key!r} is ignored, as in Darknet.", advice)

    def _numbers(self, key: str, pattern: re.Pattern[str], ends_at_comment: bool) -> list[float]:
        text = self.text(key)
        if text is None:
            return []
        items = (text.split("#")[0] if ends_at_comment else text).split(",")
        if len(items) > limits.LIST_ITEMS:
            raise self.error(
                f"{key} has {len(items):,} items, over the limit of {limits.LIST_ITEMS:,}.",
                "Check that it is the right file.",
                key,
            )
        return [self._number(key, item, pattern) for item in items]

    def _number(self, key: str, text: str, pattern: re.Pattern[str]) -> float:
        """The longest leading number, or 0, like C's `atoi` and `atof`."""
        match = pattern.match(text)
        value = float(match[0]) if match else 0.0
        if abs(value) > _LARGEST or (pattern is _REAL and re.match("[+-]?(nan|inf|0x)", text, re.IGNORECASE)):
            raise self.error(f"{key} has the value {text[:60]!r}, which is out of range.", "Correct it.", key)
        if not text:
            self.warn(
                f"{key} has an empty item, which Darknet reads as 0.", "Remove the comma, if it is left over.", key
            )
        elif not match or not re.fullmatch(r"(\.0*)?([#;].*)?", text[match.end() :]):
            self.warn(
                f"{key} has the value {text[:60]!r}, which Darknet reads as {value:g}.", "Write the number alone.", key
            )
        return value
