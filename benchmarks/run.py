"""Build the networks and the peers in DIR, time dotms beside them, and save the times as JSON."""

import json
import math
import platform
import re
import statistics
from pathlib import Path

import build
import engines
import measure


def processor() -> str:
    facts = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", facts.read_text()) if facts.exists() else None
    return found[1] if found else platform.machine()


def time_networks(root: Path, names: list[str], threads: int, rounds: int) -> dict[str, dict[str, float]]:
    """Milliseconds by network and engine, printed as they come."""
    heading = "".join(f"{engine:>12}" for engine in engines.LOADERS)
    print(f"\n{f'ms, threads={threads}':22}{heading}  dotms / fastest peer")
    results, ratios = {}, []
    for name in names:
        folder = root / "networks" / name
        unfit = "litert" if engines.source_model(folder).suffix == ".onnx" else "onnxruntime"
        entrants = {engine: measure.entrant(root, engine) for engine in engines.LOADERS if engine != unfit}
        times = measure.race(folder, entrants, threads, rounds)
        results[name] = ms = {engine: round(1e3 * time, 4) for engine, time in times.items()}
        fastest_peer = min((time for engine, time in ms.items() if engine != "dotms"), default=math.nan)
        ratios.append(ms.get("dotms", math.nan) / fastest_peer)
        cells = "".join(f"{ms[engine]:12.3f}" if engine in ms else f"{'-':>12}" for engine in engines.LOADERS)
        label = name + " *" * engines.grows(folder)
        print(f"{label:22}{cells}{ratios[-1]:22.2f}", flush=True)
    print(f"{'geometric mean':{22 + len(heading)}}{math.exp(statistics.fmean(map(math.log, ratios))):22.2f}")
    return results


def main() -> None:
    parser = measure.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=build.NETWORKS, default=build.NETWORKS, metavar="NETWORK")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    parser.add_argument("--json", type=Path, metavar="FILE", help="default: DIR/results.json")
    parser.add_argument("--build-only", action="store_true", help="time nothing")
    args = parser.parse_args()
    root = args.root.absolute()
    if root.resolve().is_relative_to(build.HERE.parent):
        parser.error("DIR grows to several gigabytes: choose a folder outside the repository")
    for name in args.only:
        build.build_network(root, name)
    if args.build_only:
        return
    times = {threads: time_networks(root, args.only, threads, args.rounds) for threads in args.threads}
    if growing := [name for name in args.only if engines.grows(root / "networks" / name)]:
        print("\n* A new size on every call.")
    results = {"processor": processor(), "rounds": args.rounds, "growing": growing, "milliseconds": times}
    (args.json or root / "results.json").write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
