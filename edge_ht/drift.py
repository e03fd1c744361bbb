"""Change detectors for a series of numbers, such as a model's errors. The verbs are River's."""

from typing import Any, ClassVar, TypeVar

from edge_ht._core import ffi, lib
from edge_ht.errors import InputError, InputTypeError, ModelFileError
from edge_ht.models import arguments, storage

MODES = ("up", "down", "both")

Self = TypeVar("Self", bound="Detector")


class Detector:
    """Signals when the mean of a series changes, and starts afresh with the value after."""

    kind: ClassVar[str]

    def _start(self, given: dict[str, Any], **settings: Any) -> None:
        mode = MODES[arguments.choice("mode", given["mode"], MODES)]
        config = ffi.new(
            "eht_detector_config *", {**settings, "rises": mode != "down", "falls": mode != "up"}
        )
        core = lib.eht_detector_create(config)
        if not core:
            raise MemoryError
        self._core, self._arguments = ffi.gc(core, lib.eht_detector_free), given
        vars(self).update(given)
        self.drift_detected = False
        self.n_detections = 0

    def update(self, x: float) -> bool:
        """Take the next value. Returns `drift_detected`: whether this value revealed a change."""
        try:
            found = lib.eht_detector_update(self._core, x)
        except TypeError:
            raise InputTypeError(f"a detector takes numbers, not {x!r}") from None
        except OverflowError:
            found = -1
        if found < 0:
            raise InputError(f"a detector takes finite numbers up to 1e100, not {x!r}")
        self.n_detections += found
        self.drift_detected = found > 0
        return self.drift_detected

    @property
    def width(self) -> int:
        """The number of latest values that the detector takes to have one mean."""
        return int(lib.eht_detector_window(self._core).width)

    @property
    def estimation(self) -> float:
        """The mean of those values."""
        return float(lib.eht_detector_window(self._core).mean)

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={value!r}" for name, value in self._arguments.items())
        return f"{type(self).__name__}({given})"

    def to_bytes(self) -> bytes:
        """Return the arguments and the state, with a format version and a checksum."""
        state = bytearray(lib.eht_detector_archive(self._core, ffi.NULL, 0, False))
        lib.eht_detector_archive(self._core, ffi.from_buffer("uint8_t[]", state), len(state), False)
        meta = {"type": self.kind, "arguments": self._arguments, "detections": self.n_detections}
        return storage.pack(meta, state)

    @classmethod
    def from_bytes(cls: type[Self], data: bytes) -> Self:
        meta, state = storage.unpack(data)
        if meta.get("type") != cls.kind:
            raise ModelFileError(f"these bytes hold {meta.get('type')!r}, not {cls.kind!r}")
        try:
            self = cls(**meta["arguments"])
            self.n_detections = arguments.whole("detections", meta["detections"], 0, 1 << 62)
        except (KeyError, TypeError, ValueError) as error:
            raise ModelFileError(f"the detector is damaged: {error}") from None
        used = lib.eht_detector_archive(
            self._core, ffi.from_buffer("uint8_t[]", state), len(state), True
        )
        if not used or used != len(state):
            raise ModelFileError("the detector is damaged")
        self.drift_detected = bool(lib.eht_detector_window(self._core).signalled)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self.to_bytes(),)


class ADWIN(Detector):
    """The adaptive window of Bifet and Gavalda (2007), for values of about 0 to 1.

    It keeps a summary of the latest values, up to 84 million of them, in 2 KiB. Where an older
    and a newer part differ in mean by more than chance allows, it drops the older.

    Args:
        delta: The accepted chance of a false alarm at each test.
        clock: The number of values between tests.
        mode: Signal when the mean goes "up", "down" or "both".

    >>> detector = ADWIN()
    >>> [i for i, x in enumerate([0] * 1000 + [1] * 1000) if detector.update(x)]
    [1023]
    """

    kind = "adwin"

    def __init__(self, delta: float = 0.002, clock: int = 32, *, mode: str = "both") -> None:
        delta = arguments.number("delta", delta, 1e-30, 1)
        clock = arguments.whole("clock", clock, 1, 1 << 30)
        given = {"delta": delta, "clock": clock, "mode": mode}
        self._start(given, kind=lib.EHT_ADWIN, delta=delta, period=clock)

    @property
    def variance(self) -> float:
        """The variance of the values in the window."""
        return float(lib.eht_detector_window(self._core).variance)


class PageHinkley(Detector):
    """The Page-Hinkley test: a running sum of each value's distance from the mean.

    Args:
        min_instances: The number of values before the first test.
        delta: The size of change to ignore.
        threshold: Signal when the sum is this far from its extreme.
        alpha: The share of the sum that is kept at each value.
        mode: Signal when the mean goes "up", "down" or "both".

    >>> detector = PageHinkley()
    >>> [i for i, x in enumerate([0] * 1000 + [1] * 1000) if detector.update(x)]
    [1051]
    """

    kind = "page-hinkley"

    def __init__(
        self,
        min_instances: int = 30,
        delta: float = 0.005,
        threshold: float = 50.0,
        alpha: float = 0.9999,
        mode: str = "both",
    ) -> None:
        period = arguments.whole("min_instances", min_instances, 1, 1 << 30)
        levels = {
            "delta": arguments.number("delta", delta, 0, 1e100),
            "threshold": arguments.number("threshold", threshold, 0, 1e100),
            "alpha": arguments.number("alpha", alpha, 0, 1),
        }
        given = {"min_instances": period, **levels, "mode": mode}
        self._start(given, kind=lib.EHT_PAGE_HINKLEY, period=period, **levels)
