"""Reductions over a register, over each of its 32-byte blocks, and over pairs; histograms."""

import numpy as np

from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Array, Data, Mask, Origins, merge, select
from harness.sim.ops.micro.units import BLOCK_BYTES
from harness.sim.ops.micro.vector.arithmetic import has_zero
from harness.sim.ops.micro.vector.lanes import bits, highest_origin, joined, numbers, padded, spaced
from harness.sim.types import UNSIGNED, Type
from harness.sim.unsupported import UnsupportedError


def _group_size(op: Op) -> int:
    held = op.operands[0]
    if op.name == "pto.vcpadd":  # ptoas's manual calls it a prefix sum; hardware adds pairs
        return 2
    if op.name.startswith("pto.vcg"):
        return BLOCK_BYTES // held.size
    return held.lanes


def _groups(data: Data, mask: Mask, neutral: Data, size: int) -> tuple[Array, Origins]:
    """The lanes as [..., groups, size] with inactive ones neutral, and each group's origin."""
    lanes = len(neutral.values)
    count = mask.prefix(lanes)
    if count is None:
        data = select(mask.lanes(lanes), data, neutral)
    elif count < lanes:
        data = joined(data[..., :count], neutral[..., count:])
    shape = (*data.values.shape[:-1], lanes // size, size)
    if data.undef is None:
        return data.values.reshape(shape), None
    return data.values.reshape(shape), data.view(UNSIGNED[1]).shadow.reshape(*shape[:-1], -1).max(
        -1
    )


@op("pto.vcadd", "pto.vcgadd", "pto.vcpadd", variants="integers, f16, f32")
def total(op: Op) -> Run:
    held, result, size = op.operands[0], op.results[0], _group_size(op)
    zeros, (load, store) = Data(np.zeros(held.lanes, held.dtype)), numbers(held)

    def run(core: Core, data: Data, mask: Mask) -> Data:
        terms, origins = _groups(data, mask, zeros, size)
        if held.is_integer:
            return padded(Data.of(terms.sum(axis=-1, dtype=result.dtype), origins), result.lanes)
        sums = load(terms.reshape(*terms.shape[:-2], -1))
        # The hardware adds neighbours, level by level, and rounds each sum to the element type.
        for _ in range(size.bit_length() - 1):
            sums = sums[..., ::2] + sums[..., 1::2]
            if held.size < 4:
                sums = load(store(sums))
        return padded(Data.of(store(sums), origins), result.lanes)

    return run


class _Extreme:
    """Finds the largest or smallest element of each group. A NaN beats every number."""

    def __init__(self, op: Op) -> None:
        self.held: Type = op.operands[0]
        self.largest = op.name.endswith("max")
        self.size = _group_size(op)
        self.load, self.store = numbers(self.held)
        limits = (-np.inf, np.inf)
        if self.held.is_integer:
            limits = (np.iinfo(self.held.dtype).min, np.iinfo(self.held.dtype).max)
        self.neutral = Data(np.full(self.held.lanes, limits[not self.largest], self.held.dtype))

    def __call__(self, data: Data, mask: Mask) -> tuple[Array, Array, Origins]:
        """The candidates of each group, the best of them, and its origin."""
        groups, origins = _groups(data, mask, self.neutral, self.size)
        groups = self.load(groups)
        best = groups.max(axis=-1) if self.largest else groups.min(axis=-1)
        if has_zero(best):  # -0 is less than +0
            signs = np.signbit(groups)
            negative = signs.all(axis=-1) if self.largest else signs.any(axis=-1)
            best = np.where(negative, -np.abs(best), np.abs(best))
        return groups, best, origins


@op("pto.vcgmax", "pto.vcgmin", variants="integers, f16, f32")
def extreme_of_blocks(op: Op) -> Run:
    find = _Extreme(op)

    def run(core: Core, data: Data, mask: Mask) -> Data:
        _, best, origins = find(data, mask)
        return padded(Data.of(find.store(best), origins), find.held.lanes)

    return run


@op("pto.vcmax", "pto.vcmin", variants="integers, f16, f32")
def extreme_and_index(op: Op) -> Run:
    find, held = _Extreme(op), op.operands[0]

    def run(core: Core, data: Data, mask: Mask) -> Data:
        groups, best, origins = find(data, mask)
        index = groups.argmax(axis=-1) if find.largest else groups.argmin(axis=-1)
        pair = np.concatenate([bits(find.store(best)), index.astype(UNSIGNED[held.size])], axis=-1)
        return padded(Data.of(pair.view(held.dtype), origins), held.lanes)

    return run


@op("pto.vcbmax", "pto.vcbmin", variants="integers, f16, f32")
def extreme_and_matches(op: Op) -> Run:
    find, held = _Extreme(op), op.operands[0]

    def run(core: Core, data: Data, mask: Mask) -> tuple[Data, Mask]:
        groups, best, origins = find(data, mask)
        matches = Data.of(groups[..., 0, :] == best, origins)
        nan = best != best
        if nan.any():
            unknown = nan * core.reporter.origin(
                "the lanes that match a NaN, which the ISA leaves open"
            )
            matches = Data.of(matches.values, merge(origins, unknown))
        matches = spaced(select(mask.lanes(held.lanes), matches), held.size)
        return padded(Data.of(find.store(best), origins), held.lanes), Mask(matches)

    return run


@op("pto.chistv2", "pto.dhistv2")
def histogram(op: Op) -> Run:
    """Counts 256 bytes into the lower or upper 128 of the 256 bins."""
    cumulative = op.name == "pto.chistv2"

    def run(core: Core, bins: Data, data: Data, mask: Mask, half: int) -> Data:
        if half not in (0, 1):
            raise UnsupportedError(f"bin={half}")
        samples = select(mask.bits, data)
        values = np.where(mask.bits.values, bits(samples.values), np.intp(256))
        rows = values.size // 256
        keys = values.reshape(rows, 256) + np.arange(rows)[:, None] * 257
        counts = np.bincount(keys.ravel(), minlength=rows * 257).reshape(*values.shape[:-1], 257)
        counts = (counts.cumsum(axis=-1) if cumulative else counts)[..., 128 * half :][..., :128]
        origins = merge(bins.origins, highest_origin(samples.origins))
        return Data.of(bins.values + counts.astype(bins.values.dtype), origins)

    return run
