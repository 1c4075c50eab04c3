"""Time each instruction set that this processor has against the best of them, on one thread."""

import math

import build
import measure

from dotms._core import engine


def main() -> None:
    parser = measure.parser(__doc__)
    parser.add_argument("--only", nargs="+", default=build.NETWORKS, metavar="NETWORK")
    args = parser.parse_args()
    names = [name for name, *_ in reversed(engine.INSTRUCTION_SETS)]
    best, *others = names
    entrants = {name: measure.entrant(args.root, "dotms", DOTMS_ISA=name) for name in names}
    print(f"{'':22}{f'{best}, ms':>16}" + "".join(f"{f'{name} / best':>19}" for name in others))
    for network in args.only:
        times = dict.fromkeys(names, math.nan) | measure.race(
            args.root / "networks" / network, entrants, 1, args.rounds
        )
        ratios = "".join(f"{times[name] / times[best]:19.2f}" for name in others)
        print(f"{network:22}{1e3 * times[best]:16.3f}{ratios}", flush=True)


if __name__ == "__main__":
    main()
