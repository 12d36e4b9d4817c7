"""`feat solvation`: solvation free energies of one molecule or a list."""

from feat.cli.questions import ask


def main(arguments: list[str]) -> int:
    return ask("solvation", arguments, "G(solution) − G(gas), at equal concentrations.", "water", "kcal/mol")
