"""The synthetic streams of the stream-learning literature, seeded and vectorised.

    X, y, nominal = generators.agrawal(100_000, function=2)

Definitions and defaults are MOA's. `seed` chooses the rows. Where the rule itself is random,
`concept` chooses it, and gives the rule that MOA builds from the same model seed.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_ht.errors import InputError

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


class Stream(NamedTuple):
    X: Floats
    y: NDArray[np.int32]
    nominal: list[int]  # the columns that hold category codes


def _stream(X: NDArray[Any], y: NDArray[Any], nominal: Sequence[int] = ()) -> Stream:
    return Stream(np.ascontiguousarray(X, np.float64), y.astype(np.int32), list(nominal))


def _check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{name} must be from {low} to {high}, not {value}")


def _flips(random: np.random.Generator, shape: int | tuple[int, int], noise: float) -> Flags:
    _check_range("noise", noise, 0, 1)
    return random.random(shape) < noise


class _JavaRandom:
    """java.util.Random, from which MOA draws its concepts."""

    MULTIPLIER = 0x5DEECE66D

    def __init__(self, seed: int) -> None:
        self._state = seed ^ self.MULTIPLIER

    def _bits(self, count: int) -> int:
        self._state = (self._state * self.MULTIPLIER + 11) % 2**48
        return self._state >> (48 - count)

    def uniform(self) -> float:
        return (self._bits(26) * 2**27 + self._bits(27)) / 2**53

    def uniforms(self, count: int) -> Floats:
        return np.array([self.uniform() for _ in range(count)])

    def below(self, bound: int) -> int:
        if bound & (bound - 1) == 0:
            return bound * self._bits(31) >> 31
        while (bits := self._bits(31)) - bits % bound + bound > 2**31:
            pass
        return bits % bound


_DIGIT_SEGMENTS = "1110111 0010010 1011101 1011011 0111010 1101011 1101111 1010010 1111111 1111011"


def led(rows: int, *, seed: int = 1, noise: float = 0.1, swapped: int = 0) -> Stream:
    """A digit from 7 noisy segments and 17 random bits; `swapped` segments move 7 columns on."""
    _check_range("swapped", swapped, 0, 7)
    random = np.random.default_rng(seed)
    segments = np.array([[bit == "1" for bit in digit] for digit in _DIGIT_SEGMENTS.split()])
    y = random.integers(10, size=rows)
    lit = segments[y] ^ _flips(random, (rows, 7), noise)
    X = np.hstack([lit, random.integers(2, size=(rows, 17), dtype=np.bool_)])
    X[:, :swapped], X[:, 7 : 7 + swapped] = X[:, 7 : 7 + swapped], lit[:, :swapped]
    return _stream(X, y, range(24))


def sea(rows: int, *, seed: int = 1, function: int = 1, noise: float = 0.1) -> Stream:
    """Whether the first two of three numbers add up to more than one of four thresholds."""
    _check_range("function", function, 1, 4)
    random = np.random.default_rng(seed)
    X = 10 * random.random((rows, 3))
    above = X[:, 0] + X[:, 1] > (8, 9, 7, 9.5)[function - 1]
    return _stream(X, above ^ _flips(random, rows, noise))


def _agrawal_rule(function: int, columns: Sequence[NDArray[Any]]) -> Flags:
    salary, commission, age, education, _, _, house, years, loan = columns
    band = np.digitize(age, [40, 60])
    income = salary + commission

    def within(values: Floats, lows: list[int], width: int) -> Flags:
        """Inside the range, in thousands, that goes with each row's age band."""
        low = 1000 * np.array(lows)[band]
        return np.asarray((low <= values) & (values <= low + 1000 * width))

    def paid(values: Floats) -> Flags:
        return within(values, [50, 75, 25], 50)

    def schooled() -> Flags:
        return np.asarray((education >= band) & (education <= np.array([1, 3, 4])[band]))

    def spare() -> Floats:
        return np.asarray(2 * income / 3 - 5000 * education)

    rules: list[Callable[[], Flags]] = [
        lambda: band != 1,
        lambda: paid(salary),
        schooled,
        lambda: np.where(schooled(), within(salary, [25, 50, 50], 50), paid(salary)),
        lambda: np.where(
            paid(salary), within(loan, [100, 200, 300], 200), within(loan, [200, 300, 100], 200)
        ),
        lambda: paid(income),
        lambda: 2 * income / 3 - loan / 5 > 20_000,
        lambda: spare() > 20_000,
        lambda: spare() - loan / 5 > 10_000,
        lambda: spare() + house * np.maximum(years - 20, 0) / 50 > 10_000,
    ]
    return rules[function - 1]()


def agrawal(rows: int, *, seed: int = 1, function: int = 1, noise: float = 0.05) -> Stream:
    """A loan decision by one of ten rules; `noise` then blurs each number by a share of its range.

    Columns: salary, commission, age, education, car, zip code, house value, years owned, loan.
    """
    _check_range("function", function, 1, 10)
    _check_range("noise", noise, 0, 1)
    random = np.random.default_rng(seed)
    salary = random.uniform(20_000, 150_000, rows)
    commission = random.uniform(10_000, 75_000, rows) * (salary < 75_000)
    age, education, car, zip_code, years = (
        random.integers(low, high, rows)
        for low, high in [(20, 81), (0, 5), (0, 20), (0, 9), (1, 31)]
    )
    house_scale = (9 - zip_code) * 100_000
    house = house_scale * random.uniform(0.5, 1.5, rows)
    loan = random.uniform(0, 500_000, rows)
    columns: list[NDArray[Any]]
    columns = [salary, commission, age, education, car, zip_code, house, years, loan]
    y = ~_agrawal_rule(function, columns)

    def blur(values: NDArray[Any], low: float, high: float, span: Any = None) -> Floats:
        shift = noise * (high - low if span is None else span) * random.uniform(-1, 1, rows)
        return np.asarray(np.clip(values + shift, low, high))

    if noise:
        columns[0] = blur(salary, 20_000, 150_000)
        columns[1] = blur(commission, 10_000, 75_000) * (commission > 0)
        columns[2] = blur(age, 20, 80).round()
        # MOA's limit makes most house values equal. The published figures were made with it.
        columns[6] = blur(house, 0, 135_000, house_scale)
        columns[7] = blur(years, 1, 30).round()
        columns[8] = blur(loan, 0, 500_000)
    return _stream(np.column_stack(columns), y, [3, 4, 5])


def random_tree(
    rows: int,
    *,
    seed: int = 1,
    concept: int = 1,
    classes: int = 2,
    categorical: int = 5,
    numeric: int = 5,
    values: int = 5,
    depth: int = 5,
) -> Stream:
    """Uniform rows labelled by a random tree. The categorical columns come first."""
    _check_range("depth", depth, 0, 10 if numeric else categorical)
    random, rule = np.random.default_rng(seed), _JavaRandom(concept)
    codes = random.integers(values, size=(categorical, rows))
    numbers = random.random((numeric, rows))
    y = np.zeros(rows, np.int32)

    def grow(
        here: NDArray[np.intp], level: int, unused: list[int], spans: dict[int, tuple[float, float]]
    ) -> None:
        if level == depth or (level >= 3 and 1 - rule.uniform() <= 0.15):
            y[here] = rule.below(classes)
            return
        choice = rule.below(len(unused) + numeric)
        if choice < len(unused):
            found = codes[unused[choice], here]
            for value in range(values):
                grow(here[found == value], level + 1, unused[:choice] + unused[choice + 1 :], spans)
            return
        column = choice - len(unused)
        low, high = spans.get(column, (0.0, 1.0))
        threshold = low + (high - low) * rule.uniform()
        left = numbers[column, here] < threshold
        grow(here[left], level + 1, unused, spans | {column: (low, threshold)})
        grow(here[~left], level + 1, unused, spans | {column: (threshold, high)})

    grow(np.arange(rows), 0, list(range(categorical)), {})
    return _stream(np.vstack([codes, numbers]).T, y, range(categorical))


def rbf(
    rows: int,
    *,
    seed: int = 1,
    concept: int = 1,
    classes: int = 2,
    features: int = 10,
    centroids: int = 50,
    speed: float = 0.0,
    moving: int | None = None,
) -> Stream:
    """Clouds around random centres. The first `moving` (all by default) move `speed` a row."""
    random, rule = np.random.default_rng(seed), _JavaRandom(concept)
    drawn = [
        (rule.uniforms(features), rule.below(classes), rule.uniform(), rule.uniform())
        for _ in range(centroids)
    ]
    centres, labels, deviations, weights = map(np.array, zip(*drawn, strict=True))
    chosen = random.choice(centroids, rows, p=weights / weights.sum())
    positions = centres[chosen]
    if speed:
        headings = _JavaRandom(concept).uniforms(centroids * features).reshape(centroids, -1)
        headings *= speed / np.linalg.norm(headings, axis=1, keepdims=True)
        headings[centroids if moving is None else moving :] = 0
        positions += headings[chosen] * np.arange(1, rows + 1)[:, None]
        positions = np.abs(positions - 2 * np.round(positions / 2))  # bounces between 0 and 1
    X = random.uniform(-1, 1, (rows, features))
    lengths = random.standard_normal(rows) * deviations[chosen]
    X *= (lengths / np.sqrt(np.einsum("ij,ij->i", X, X)))[:, None]
    return _stream(X + positions, labels[chosen])


def hyperplane(
    rows: int,
    *,
    seed: int = 1,
    concept: int = 1,
    features: int = 10,
    speed: float = 0.0,
    moving: int = 2,
    noise: float = 0.05,
) -> Stream:
    """The side of a plane through the cube's centre; `moving` weights change by `speed` a row."""
    random = np.random.default_rng(seed)
    X = random.random((rows, features))
    side = np.einsum("ij,j->i", X - 0.5, _JavaRandom(concept).uniforms(features))
    if speed:
        _check_range("moving", moving, 0, features)
        for column in range(moving):
            backwards = np.logical_xor.accumulate(_flips(random, rows, 0.1))
            side += (X[:, column] - 0.5) * speed * np.cumsum(1 - 2 * backwards)
    return _stream(X, (side >= 0) ^ _flips(random, rows, noise))


def waveform(rows: int, *, seed: int = 1, irrelevant: int = 0) -> Stream:
    """Noisy mixes of two of three triangular waves. MOA's noisy variant has `irrelevant=19`."""
    random = np.random.default_rng(seed)
    peaks = np.array([[6, 14], [6, 10], [14, 10]])
    waves = np.maximum(6 - np.abs(np.arange(21) - peaks[..., None]), 0).astype(np.float64)
    y = random.integers(3, size=rows)
    share = random.random((rows, 1))
    X = random.standard_normal((rows, 21 + irrelevant))
    X[:, :21] += waves[y, 1] + share * (waves[:, 0] - waves[:, 1])[y]
    return _stream(X, y)


def drift(
    rows: int, concepts: Sequence[Callable[..., Stream]], *, width: float = 1, seed: int = 1
) -> Stream:
    """Passes through the concepts at even intervals; each change takes about `width` rows.

    A concept is a generator with its options bound, such as `partial(sea, function=2)`.
    """
    if not concepts or not width > 0:
        raise InputError("drift needs at least one concept and a positive width")
    random = np.random.default_rng(seed)
    # Logistic jitter on the row number gives MOA's sigmoid chance of the next concept.
    jittered = np.arange(rows) + 0.5 + random.logistic(scale=width / 4, size=rows)
    chosen = np.digitize(jittered, np.arange(1, len(concepts)) * rows / len(concepts))
    parts = [
        concept(int(np.sum(chosen == number)), seed=int(random.integers(2**63)))
        for number, concept in enumerate(concepts)
    ]
    if len({(part.X.shape[1], *part.nominal) for part in parts}) > 1:
        raise InputError("the concepts of a drift must have the same columns")
    X, y = np.empty((rows, parts[0].X.shape[1])), np.empty(rows, np.int32)
    for number, part in enumerate(parts):
        X[chosen == number], y[chosen == number] = part.X, part.y
    return Stream(X, y, parts[0].nominal)


_CHANGES: dict[str, list[Callable[..., Stream]]] = {
    "led": [partial(led, swapped=count) for count in (1, 3, 5, 7)],
    "sea": [partial(sea, function=number) for number in (1, 2, 1, 4)],
    "agr": [partial(agrawal, function=number) for number in (1, 2, 1, 4)],
}

# The streams of the Adaptive Random Forest paper, which takes 1,000,000 rows of each.
ARF_PAPER: dict[str, Callable[..., Stream]] = {
    **{
        f"{name}_{kind}": partial(drift, concepts=concepts, width=width)
        for name, concepts in _CHANGES.items()
        for kind, width in [("a", 50), ("g", 50_000)]
    },
    "rtg": random_tree,
    "rbf_m": partial(rbf, classes=5, speed=1e-4),
    "rbf_f": partial(rbf, classes=5, speed=1e-3),
    "hyper": partial(hyperplane, moving=10, speed=1e-3),
}
