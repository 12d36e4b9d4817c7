"""`feat prepare`: parameters and a job file from SMILES, SDF or MOL2."""

import argparse
import shlex


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="feat prepare",
        description="Make GAFF2 parameters, and a job file for the hydration free energy. Needs RDKit and AmberTools.",
    )
    parser.add_argument("molecule", help="SMILES in quotes, or an .sdf, .mol or .mol2 file with one molecule")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FOLDER", help="where to write; nothing is overwritten"
    )
    parser.add_argument("--charges", default="abcg2", help="abcg2 (the default) or am1bcc")
    options = parser.parse_args(arguments)

    from rich.console import Console

    from feat.molecules.prepare import prepare

    with Console(stderr=True).status("Computing charges and parameters"):
        made = prepare(options.molecule, options.output, options.charges)
    print(f"{made.smiles}: {made.atoms} atoms, net charge {made.charge}, {made.force_field}")
    print("Wrote", ", ".join(str(path) for path in (made.prmtop, made.inpcrd, made.pdb, made.job)))
    print("Next: feat run", shlex.quote(str(made.job)))
    return 0
