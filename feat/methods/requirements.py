"""Conditions that several methods share. Each gives the reason why some states fail it, or None."""

from collections.abc import Mapping

from feat.molecules.graph import bond_graph, configuration
from feat.states.comparison import elements
from feat.states.state import State

MAX_TRANSPORT_ATOMS, MAX_ATOMS = 300, 500


def size_obstacle(states: Mapping[str, State], method: str, limit: int) -> str | None:
    for name, state in states.items():
        if state.is_molecule and (atoms := state.size[1]) > limit:
            way = "method=switching" if atoms <= MAX_ATOMS else "global_parameters, which OpenMM switches"
            return f"{name} has {atoms} atoms, and {method} serves up to {limit}. Use {way}."
    return None


def pairing_obstacle(states: Mapping[str, State], method: str) -> str | None:
    """For a method whose paths lead straight from one state to another."""
    if slow := [name for name, state in states.items() if state.expensive]:
        return f"{method} would call the potential of {slow[0]} at every step. Use one-sided method=transport."
    if len(states) < 2:
        return f"{method} needs two or more states. One-sided method=transport gives a single state's f."
    return _different_atoms(method) if len({state.size for state in states.values()}) > 1 else None


def _different_atoms(method: str) -> str:
    return f"{method} cannot join states with different atoms or sizes. One-sided method=transport can."


def transformation_obstacle(states: Mapping[str, State], method: str) -> str | None:
    """For a method that needs u(x, λ) between the states."""
    if reason := size_obstacle(states, method.removeprefix("method="), MAX_ATOMS) or pairing_obstacle(states, method):
        return reason
    molecules = [(state, bond_graph(state.molecule)) for state in states.values() if state.is_molecule]
    if len({(*elements(state), frozenset(map(frozenset, graph.edges))) for state, graph in molecules}) > 1:
        return _different_atoms(method)
    if len({tuple(configuration(graph, state.molecule.positions)) for state, graph in molecules}) > 1:
        return (
            f"{method} cannot change the configuration of a stereocentre, a double bond or a carbon's labelled "
            "hydrogens, in which these states' coordinates differ. Use method=transport."
        )
    if len({frozenset(each for each in state.region if len(each.atoms) == 2) for state in states.values()}) > 1:
        return f"{method} cannot move between different restraints on a distance. Use method=transport."
    return None
