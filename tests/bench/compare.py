#!/usr/bin/env python3
"""Times Lamina and other runtimes in alternation, on the same ONNX models.

    tests/bench/compare.py --peers onnxruntime --precision int8 --threads 1

Each runtime takes its turn in a process of its own, for several rounds, and is credited with its
best round's median. A ratio above 1 means that Lamina is faster. Peers are listed in peers.py.
"""

import argparse
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

import models
from peers import PEERS
from report import Comparison, chart, tables
from runners import Lamina, Peer, Runner, Timing, Unavailable, run

SOURCE = Path(__file__).resolve().parents[2]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lamina-bench"
    build = Path(os.environ.get("LAMINA_BUILD", SOURCE / "build"))
    add = parser.add_argument
    add(
        "--models",
        nargs="+",
        default=[*models.TORCHVISION, *models.SHARED],
        metavar="NAME",
        help="torchvision's names, 'eight' for that set, yolox-nano, vittrack or .onnx files",
    )
    add("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    add("--precision", nargs="+", choices=["int8", "f32"], default=["int8", "f32"])
    add("--threads", nargs="+", type=int, default=[1, 2])
    add("--avx2", action="store_true", help="hide newer instructions from every runtime")
    add("--seconds", type=float, default=0.9, help="timed for each figure (default: %(default)s)")
    add("--rounds", type=int, default=6, help="that those seconds are spread over")
    add("--cache", type=Path, default=cache, help="for converted models (default: %(default)s)")
    add("--model-folder", type=Path, help="for exported models (default: the cache)")
    add("--lamina", type=Path, default=build / "bin" / "lamina", help="the command to time")
    add("--effort", choices=["fast", "best"], default="fast", help="for lamina compile")
    add("--keep", action="store_true", help="use artifacts even if the command is newer")
    add(
        "--onnx2tf",
        type=Path,
        default=Path(sys.executable),
        metavar="PYTHON",
        help="of an environment with LiteRT's converter, which pins old versions of the peers",
    )
    add("--chart", type=Path, metavar="FILE.svg")
    add("--json", type=Path, metavar="FILE.json")
    arguments = parser.parse_args()
    if min(arguments.rounds, *arguments.threads) < 1 or not arguments.seconds > 0:
        parser.error("--rounds, --threads and --seconds must be positive")
    if not arguments.lamina.is_file():
        parser.error(f"{arguments.lamina} does not exist: build it, or name it with --lamina")
    if not arguments.onnx2tf.is_file():
        parser.error(f"--onnx2tf {arguments.onnx2tf} does not exist")
    return arguments


def alternate(
    files: dict[Runner, Path], threads: int, arguments: argparse.Namespace
) -> tuple[dict[str, Timing], dict[str, str]]:
    """The timings, and for the runtimes that failed the reasons."""
    best: dict[str, Timing] = {}
    failures: dict[str, str] = {}
    for _ in range(arguments.rounds):
        for runner, file in files.items():
            if runner.name in failures:
                continue
            try:
                timing = runner.time(file, threads, arguments.seconds / arguments.rounds)
                best[runner.name] = timing.best_of(best.get(runner.name, timing))
            except Unavailable as reason:
                failures[runner.name] = str(reason)
    return best, failures


def compare(
    model: Path, name: str, precision: str, runners: list[Runner], arguments: argparse.Namespace
) -> list[Comparison]:
    folder = models.cache_folder(model, arguments.cache)
    files, unconverted = {}, {}
    for runner in runners:
        try:
            files[runner] = runner.convert(model, precision, folder)
        except Unavailable as reason:
            unconverted[runner.name] = str(reason)
    results = []
    for threads in arguments.threads:
        timings, failures = alternate(files, threads, arguments)
        results.append(Comparison(name, precision, threads, timings, unconverted | failures))
        times = ", ".join(f"{runner} {timing.median_ms:.2f}" for runner, timing in timings.items())
        print(f"{name}, {precision}, threads {threads}: {times}", file=sys.stderr)
    return results


def hide_all_but_avx2(cache: Path) -> None:
    cache.mkdir(parents=True, exist_ok=True)
    library = cache.resolve() / "only_avx2.so"
    run("cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("only_avx2.c"))
    os.environ["LD_PRELOAD"] = str(library)


def main() -> int:
    arguments = parse_arguments()
    if arguments.avx2:
        hide_all_but_avx2(arguments.cache)
    runners: list[Runner] = [Lamina(arguments.lamina, arguments.effort, arguments.keep)]
    runners += [
        Peer(name, arguments.onnx2tf if name == "litert" else Path(sys.executable))
        for name in arguments.peers
    ]
    results: list[Comparison] = []
    for name in models.expand(arguments.models):
        try:
            model = models.find(name, arguments.model_folder or arguments.cache)
        except Unavailable as reason:
            print(f"skipping {name}: {reason}", file=sys.stderr)
            continue
        for precision in arguments.precision:
            taking_part = [each for each in runners if each.takes(precision)]
            results += compare(model, Path(name).stem, precision, taking_part, arguments)
    print(tables(results, runners))
    if arguments.chart:
        arguments.chart.write_text(chart(results, arguments.peers), encoding="utf-8")
    if arguments.json:
        arguments.json.write_text(json.dumps([asdict(each) for each in results], indent=1))
    return 0 if results and all(Lamina.name in each.timings for each in results) else 1


if __name__ == "__main__":
    sys.exit(main())
