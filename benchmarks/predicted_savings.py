"""What each finding predicts, against what its fix really saves without the profiler. It needs CuPy and PyTorch.

PYTHONPATH=tests python benchmarks/predicted_savings.py [--record FOLDER] [NAME ...]
"""

import argparse
from pathlib import Path

from support.recordings import keeping_raw, write_raw
from support.savings import PAIRS, first_finding, measure
from support.shell import Notebook


def run(pair, rounds, folder):
    with Notebook() as notebook, keeping_raw() as raw_of:
        profiles, plain_s = measure(pair, notebook, rounds)
    typical = {cell: sorted(each, key=lambda p: p.summary()["wall_s"])[rounds // 2] for cell, each in profiles.items()}
    for cell, profile in typical.items() if folder else ():
        write_raw(folder / f"{pair.name}_{cell}.raw.xz", raw_of(profile), unprofiled_s=plain_s[cell])
    left = ", ".join(typical["fast"].findings().rule) or "none"
    if not pair.rule:
        return f"| {pair.name} | | | | {plain_s['fast'] * 1e3:.1f} | | | | {left} |"
    rule, source, predicted_s = first_finding(typical["slow"])
    real_s = plain_s["slow"] - plain_s["fast"]
    errors = [first_finding(each)[2] / real_s - 1 for each in profiles["slow"]]
    is_right = rule == pair.rule and any(mark in source for mark in pair.marks)
    figures = " | ".join(f"{each * 1e3:.1f}" for each in (plain_s["slow"], plain_s["fast"], real_s, predicted_s))
    error = f"{predicted_s / real_s - 1:+.0%} ({min(errors):+.0%} to {max(errors):+.0%})"
    return f"| {pair.name} | {rule} | {'yes' if is_right else 'NO'} | {figures} | {error} | {left} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--record", type=Path, help="keep the median round's recordings, for the tests")
    options = parser.parse_args()
    print(
        "| Program | First finding | Right | Slow, ms | Fast | Real saving | Predicted | Error (range) | Left in fast |"
    )
    print("|---" * 9 + "|")
    for each in PAIRS:
        if each.name in options.names or not options.names:
            print(run(each, options.rounds, options.record), flush=True)
