"""Encoders for the weight compression schemes: plain loops, which share nothing with the decoders."""

import heapq
import itertools
import struct
from collections import Counter


def bit_packed(values, width):
    number = sum((value + 2 ** (width - 1)) << (i * width) for i, value in enumerate(values))
    return number.to_bytes(-(-len(values) * width // 8), "little")


def from_bits(text):
    return bytes(int(text[i : i + 8].ljust(8, "0"), 2) for i in range(0, len(text), 8))


def from_fields(fields):
    """(value, width) pairs, most significant bit first."""
    return from_bits("".join(format(value, f"0{width}b") for value, width in fields if width))


def _table_fields(values, width):
    table = sorted(set(values)) or [0]
    index_width = next(bits for bits in itertools.count() if 2**bits >= len(table))
    return [
        (len(table) % 2**width, width),
        *((value + 2 ** (width - 1), width) for value in table),
        *((table.index(value), index_width) for value in values),
    ]


def indexed(values, width):
    return from_fields(_table_fields(values, width))


def sparse(values, width, zero_points, gap_width=3):
    entries, gaps, gap = [], [], 0
    for position, value in enumerate(values):
        if value == zero_points[position // (len(values) // len(zero_points))] and gap < 2**gap_width - 1:
            gap += 1
        else:
            entries.append(value)
            gaps.append((gap, gap_width))
            gap = 0
    return from_fields([(gap_width, 8), (len(entries), 32), *_table_fields(entries, width), *gaps])


def fse(values, code, state_bits=9):
    """`code` is the struct code of a value: "f" or "i"."""
    size, counts = 2**state_bits, Counter(values)
    frequencies = {value: 1 + count * (size - len(counts)) // len(values) for value, count in counts.items()}
    frequencies[values[0]] += size - sum(frequencies.values())
    states, place = {value: [] for value in frequencies}, 0
    for value, frequency in frequencies.items():
        for _ in range(frequency):
            states[value].append(place)
            place = (place + size // 2 + size // 8 + 3) % size
        states[value].sort()
    bits, state = [], 0
    for value in values:
        counter, dropped = size + state, 0
        while counter >> dropped >= 2 * frequencies[value]:
            dropped += 1
        bits.append(format(counter, "b")[-dropped:] if dropped else "")
        state = states[value][(counter >> dropped) - frequencies[value]]
    text = "".join(bits) + format(state, f"0{state_bits}b")
    words = [int(text[i : i + 64].ljust(64, "0"), 2) for i in range(0, len(text) + 1, 64)]
    symbols, padding = len(frequencies), bytes(4 * (len(frequencies) % 2))
    parts = [
        struct.pack("<HHI", symbols, state_bits, len(words)),
        struct.pack(f"<{symbols}I", *frequencies.values()) + padding,
        struct.pack(f"<{symbols}{code}", *frequencies) + padding,
        struct.pack(f"<{len(words)}QB", *words, len(text) % 64),
    ]
    return b"".join(parts)


def huffman(values):
    marked = [*values, 128]
    codes = dict.fromkeys(marked, "")
    heap = sorted((count, [key]) for key, count in Counter(marked).items())
    while len(heap) > 1:
        (low, zeros), (high, ones) = heapq.heappop(heap), heapq.heappop(heap)
        for digit, keys in (("0", zeros), ("1", ones)):
            codes.update({key: digit + codes[key] for key in keys})
        heapq.heappush(heap, (low + high, zeros + ones))
    header = "".join(f"{key} " for key in codes) + "#" + "".join(f"{code} " for code in codes.values()) + "#"
    return header.encode() + from_bits("".join(codes[value] for value in marked))
