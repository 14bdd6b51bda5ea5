"""Running programs that print "name nanoseconds hop" lines, until their samples can be compared."""

import os
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Runner:
    """One program under one launcher, and what it has measured."""

    column: str
    build: list[str]
    launch: list[str]
    env: dict[str, str] = field(default_factory=dict)
    program: list[str] = field(default_factory=list)
    samples: dict[str, list[tuple[float, float]]] = field(default_factory=dict)

    def compile(self, source: Path, program: Path) -> None:
        self.program = [str(program)]
        subprocess.run([*self.build, source, "-o", program], env=os.environ | self.env, check=True)

    def measure(self, cases: list[str], hop_file: Path | None) -> None:
        env = os.environ | self.env
        if hop_file:
            hop_file.write_bytes(bytes(8))
            env["YARDSTICK_HOP"] = str(hop_file)
        command = [*self.launch, "timeout", "-s", "KILL", "120", *self.program, *cases]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{done.stderr}\n{self.column}: exit status {done.returncode}")
        for case, ns, hop in map(str.split, done.stdout.splitlines()):
            self.samples.setdefault(case, []).append((float(ns), float(hop)))

    def times(self, case: str, hop: float) -> list[float]:
        return [ns for ns, seen in self.samples[case] if hop / 1.5 < seen < hop * 1.5]

    def lacking(self, hop: float, rounds: int) -> list[str]:
        return [f"={case}" for case in self.samples if len(self.times(case, hop)) < rounds]


def settle(everyone: list[Runner], rounds: int, hop_file: Path | None) -> float:
    """Repeats cases until each has `rounds` samples that saw the usual core-to-core cost. Returns that cost."""
    if not any(runner.samples for runner in everyone):
        sys.exit("no case has such a name")
    for _ in range(10 * rounds):
        hops = [hop for runner in everyone for samples in runner.samples.values() for _, hop in samples if hop]
        hop = statistics.median_low(hops or [0])
        lacking = [(runner, cases) for runner in everyone if (cases := runner.lacking(hop, rounds))]
        if not lacking:
            if hop_file:
                print(f"a cache line passes between the cores in {hop:.0f} ns")
            return hop
        for runner, cases in lacking:
            runner.measure(cases, hop_file)
    sys.exit("the machine is too unsteady to compare on: stop other work and try again")
