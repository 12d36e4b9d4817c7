"""What a difference between states means: whether one can be called lower, and by which convention."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from feat.estimators.estimate import finite
from feat.molecules.isomers import Compound
from feat.states.state import State


@dataclass(frozen=True)
class Comparison:
    kind: str | None  # as `Result.comparison`
    kt: float | None  # in kJ/mol, if the states share a temperature
    symmetry_numbers: dict[str, int] = field(default_factory=dict)  # by state, where the states are isomers
    notes: list[str] = field(default_factory=list)


def elements(state: State) -> list[str]:
    return [str(atom.element and atom.element.symbol) for atom in state.molecule.topology.atoms()]


def compared(states: Mapping[str, State]) -> Comparison:
    kts = {finite(state.kt) for state in states.values()}
    kt = next(iter(kts)) if len(kts) == 1 else None
    molecules = {name: state for name, state in states.items() if state.is_molecule}
    formulas = {tuple(sorted(elements(state))) for state in molecules.values()}
    if len(formulas) > 1 or len({state.size for state in states.values()}) > 1:
        return Comparison("composition", kt)
    kind = None if len(states) == 1 else "temperatures" if len(kts) > 1 else "stability"
    if len(molecules) < 2:
        return Comparison(kind, kt)
    compounds = {name: Compound(state.molecule) for name, state in molecules.items()}
    first, *others = compounds.values()
    if all(first.same(other) for other in others):
        return Comparison(kind, kt)
    if not all(first.same_bonds(other) for other in others) and not all(s.potential for s in molecules.values()):
        return Comparison("isomers", kt)
    numbers = {name: compounds[name].symmetry_number(state.region) for name, state in molecules.items()}
    note = (
        "Each state is the one stereoisomer in its coordinates; a racemate lies ln 2 kT below either enantiomer. "
        "Δf includes ln σ for the symmetry numbers, internal rotations included "
        f"({', '.join(f'{name}: {number:,}' for name, number in numbers.items())}). An absolute f does not."
    )
    return Comparison(kind, kt, numbers, [note])
