"""`feat conformers`: the conformers of one molecule or a list, with their populations."""

from feat.cli.questions import ask


def main(arguments: list[str]) -> int:
    return ask("conformers", arguments, "The conformers within 3 kcal/mol of the lowest.", "obc2", "kcal/mol")
