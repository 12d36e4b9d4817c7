"""`feat strain`: the free energy that each of some 3D poses costs in solution."""

from feat.cli.questions import ask


def main(arguments: list[str]) -> int:
    return ask("strain", arguments, "The free energy that a 3D pose costs in solution.", "obc2", "kcal/mol")
