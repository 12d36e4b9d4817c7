"""`feat logp`: partition coefficients of one molecule or a list."""

from feat.cli.questions import ask


def main(arguments: list[str]) -> int:
    return ask("logp", arguments, "log10([solvent] / [water]), for the neutral form as given.", "octanol", "log units")
