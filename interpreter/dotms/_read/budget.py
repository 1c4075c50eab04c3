"""Bound what a file can claim: the memory of its constants, and the work of following its references."""

from collections import Counter

from dotms._errors import LimitError
from dotms._ir.record import Record


class Budget:
    """Counts what decoding allocates beyond the file itself. Work is in proportion, so it bounds the time too."""

    def __init__(self, max_memory: int) -> None:
        self._limit, self._spent = max_memory, 0

    def spend(self, size: int, *, is_kept: bool = True) -> None:
        if (total := self._spent + size) > self._limit:
            raise LimitError(f"decoding the constants needs {total:,} bytes, and max_memory is {self._limit:,}")
        self._spent += size * is_kept


_MOST_LISTINGS = 8
_FREE_READS = 2**23
_READS_PER_BYTE = 4


def check_sharing(root: Record, file_size: int) -> None:
    """Later stages work on each listing of a node, and on the name and records of each tensor that it mentions."""
    listings = Counter(index for subgraph in root.sub_graph for index in subgraph.node_indices.tolist())
    for index, count in listings.most_common(1):
        if count > _MOST_LISTINGS:
            raise LimitError(f"subgraphs list node {index} {count:,} times; the limit is {_MOST_LISTINGS}")
    sizes = [len(tensor.quant_params) + len(tensor.name or "") // 16 for tensor in root.all_tensors]
    mentions = [(root.input_index, root.output_index, 1)]
    mentions += [(subgraph.input_indices, subgraph.output_indices, 1) for subgraph in root.sub_graph]
    mentions += [(node.input_index, node.output_index, listings[i] or 1) for i, node in enumerate(root.nodes)]
    reads = sum(count * sizes[i] for inputs, outputs, count in mentions for i in inputs.tolist() + outputs.tolist())
    if reads > (limit := _FREE_READS + _READS_PER_BYTE * file_size):
        raise LimitError(
            f"the nodes share tensors so widely that they mention {reads:,} quantization records and pieces of names; "
            f"the limit for a file of this size is {limit:,}"
        )
