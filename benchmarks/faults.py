"""The fault experiments at full size. Each fails loudly if a guarantee is broken, and otherwise prints its figures.

Usage: python -m benchmarks.faults [simulation] [boundaries] [kills] [fan-out] [waiting] [limits] [--seeds FIRST END]
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.faults import experiments
from tests.faults.shop import Shop
from tests.faults.simulation import crash_at_every_commit, simulate


def simulation(seeds):
    totals = Counter()
    for seed in seeds:
        world = simulate(seed)
        totals.update(world.faults, seeds=1, commits=world.disk.commits, effects=len(world.effects))
        totals.update(verdict for _, _, verdict in world.told)
    yield dict(sorted(totals.items()))


def boundaries(seeds):
    yield {"seeds": len(seeds[:30]), "crashes": sum(map(crash_at_every_commit, seeds[:30]))}


def kills(seeds):
    for effect in ("once", "idempotent"):
        yield {"effect": effect, **in_a_shop(experiments.kills, effect, runs=2_000, count=100)}


def fan_out(seeds):
    yield in_a_shop(experiments.fan_out_killed_half_way, 1_000)


def waiting(seeds):
    yield in_a_shop(experiments.waiting_runs, 100_000)


def limits(seeds):
    yield experiments.limits()


def in_a_shop(experiment, *arguments, **settings):
    with tempfile.TemporaryDirectory() as folder, Shop(Path(folder)) as shop:
        return experiment(shop, *arguments, **settings)


def main():
    every = (simulation, boundaries, kills, fan_out, waiting, limits)
    known = {each.__name__.replace("_", "-"): each for each in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="EXPERIMENT", help=", ".join(known))
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 10_000), metavar=("FIRST", "END"))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - known.keys():
        parser.error(f"There is no experiment {min(unknown)}. Choose from {', '.join(known)}.")
    for name in arguments.names or known:
        began = time.monotonic()
        for figures in known[name](range(*arguments.seeds)):
            print(f"{name}: {figures}, after {time.monotonic() - began:.0f} s", flush=True)


if __name__ == "__main__":
    main()
