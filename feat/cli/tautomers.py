"""`feat tautomers`: the balance between a molecule's tautomers."""

from feat.cli.questions import ask


def main(arguments: list[str]) -> int:
    return ask(
        "tautomers", arguments, "The free energies and populations of tautomers.", "water", "kcal/mol", several=True
    )
