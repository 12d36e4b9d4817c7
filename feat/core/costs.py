"""What the basic operations cost, in microseconds on one core. `method=auto` compares the methods by these.

They are fixed, and never read from the clock, so that a seed gives the same result on a busy machine.
`workflows/benchmarks/fit_costs.py` measures them and writes costs.json.
"""

import json
from dataclasses import dataclass
from pathlib import Path

FILE = Path(__file__).with_name("costs.json")


@dataclass(frozen=True)
class Costs:
    force: float  # the kernel's forces for one structure in vacuum, apart from its pairs
    pair: float  # what the square of the number of atoms adds to that
    solvent_pair: float  # and what it adds for an implicit solvent
    openmm_slowdown: float  # how many times slower OpenMM is than the kernel
    jump: float  # one torsion move, in forces
    sweep: float  # Python's part of one sweep of replica exchange
    training: float  # one sample of a training step, apart from its force and the next term
    training_weight: float  # what the network's width times the number of coordinates adds to that
    path_step: float  # one step of a transport's path for each coordinate, apart from its force


COSTS = Costs(**json.loads(FILE.read_text()))
