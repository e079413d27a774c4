"""Run agentcore and its peers side by side. A run of everything at full scale also updates docs/benchmarks.md."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.peers.chart import svg
from benchmarks.peers.measure import ROOT
from benchmarks.peers.report import markdown, with_results
from benchmarks.peers.rounds import Plan, take_samples
from benchmarks.peers.systems import SYSTEMS
from benchmarks.peers.workloads import WORKLOADS

_PAGE = ROOT / "docs" / "benchmarks.md"


def _some_of(known: Collection[str]) -> dict[str, Any]:
    def names(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise ArgumentTypeError(f"there is no '{min(unknown)}'. Choose from {','.join(known)}")
        return [name for name in known if name in text.split(",")]

    return {"type": names, "help": f"some of {','.join(known)}"}


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--systems", **_some_of(SYSTEMS), default=list(SYSTEMS))
    parser.add_argument("--workloads", **_some_of(WORKLOADS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies every count")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--limit-seconds", type=float, default=60, help="stops a sample that takes longer")
    parser.add_argument("--folder", type=Path, default=ROOT, help="where stores are made: a real disk, 6 GB free")
    parser.add_argument("--write", action="store_true", help="update the page and its chart after a partial run too")
    options = parser.parse_args()
    if min(options.scale, options.repeats, options.limit_seconds) <= 0 or not options.folder.is_dir():
        parser.error("--scale, --repeats and --limit-seconds must be above zero, and --folder must exist.")
    if missing := [system for system in options.systems if find_spec(system) is None]:
        parser.error(
            f"{', '.join(missing)}: not installed. Run: pip install -e '.[openai]' -r benchmarks/requirements.txt"
        )

    is_every_system = options.systems == list(SYSTEMS)
    workloads = options.workloads or [name for name in WORKLOADS if is_every_system or not WORKLOADS[name].stored_runs]
    folder = options.folder.resolve()
    plan = Plan(options.systems, workloads, options.scale, options.repeats, options.limit_seconds, folder)
    results = take_samples(plan)
    print(text := markdown(plan, results))
    if options.write or (is_every_system and workloads == list(WORKLOADS) and plan.scale == 1):
        _PAGE.write_text(with_results(_PAGE.read_text(encoding="utf-8"), text), encoding="utf-8")
        _PAGE.with_suffix(".svg").write_text(svg(plan, results), encoding="utf-8")


if __name__ == "__main__":
    main()
