"""See how loading, planning and diff grow with the number of nodes, and what compressed weights cost."""

from functools import partial

import measure
import numpy as np
import synthetic

import dotms

NODES = 2_000


def first_result(data: bytes, x: np.ndarray) -> np.ndarray:
    return dotms.Interpreter(data, threads=1).run([x])[-1]


def many_nodes(rounds: int) -> None:
    models, x = [synthetic.chain(10 * NODES), synthetic.chain(NODES)], np.ones((4, 8), np.float32)
    large, small = measure.in_turns(rounds, *(partial(dotms.Interpreter, data) for data in models))
    measure.compare(f"load: {10 * NODES:,} nodes / {NODES:,}", large, small)
    large, small = measure.in_turns(rounds, *(partial(first_result, data, x) for data in models))
    measure.compare(f"load, plan and run: {10 * NODES:,} nodes / {NODES:,}", large, small)


def diff_of_many_nodes(rounds: int) -> None:
    nodes, x = 10 * NODES, np.ones((4, 8), np.float32)
    model, renamed = synthetic.chain(nodes), synthetic.chain(nodes, "other/")
    calls = (partial(dotms.diff, model, reference, [x]) for reference in (model, renamed))
    baseline, by_name, by_position = measure.in_turns(max(rounds // 3, 1), partial(first_result, model, x), *calls)
    measure.compare(f"diff of {nodes:,} nodes, same names / load, plan and run", by_name, baseline)
    measure.compare(f"diff of {nodes:,} nodes, other names / load, plan and run", by_position, baseline)


def compressed_weights(rounds: int) -> None:
    models = {name: synthetic.products(bits) for name, bits in synthetic.WIDTHS.items()}
    x = np.ones((1, synthetic.WEIGHT_SHAPE[0]), np.float32)
    baseline, *others = measure.in_turns(rounds, *(partial(first_result, data, x) for data in models.values()))
    for name, seconds in zip(list(models)[1:], others, strict=True):
        measure.compare(f"load and run: {name} / float32", seconds, baseline)
    nets = {name: dotms.Interpreter(data, threads=1) for name, data in models.items()}
    for rows in (1, 64):
        calls = [partial(net.run, [np.ones((rows, synthetic.WEIGHT_SHAPE[0]), np.float32)]) for net in nets.values()]
        measure.in_turns(1, *calls)
        baseline, *others = measure.in_turns(3 * rounds, *calls)
        for name, seconds in zip(list(nets)[1:], others, strict=True):
            measure.compare(f"multiply {rows} row(s): {name} / float32", seconds, baseline)


def main() -> None:
    rounds = measure.parser(__doc__, has_root=False).parse_args().rounds
    many_nodes(rounds)
    diff_of_many_nodes(rounds)
    compressed_weights(rounds)


if __name__ == "__main__":
    main()
