"""`feat list`: the packaged experiments, a line each."""

import argparse

from feat.cli.job_file import experiments


def main(arguments: list[str]) -> int:
    description = "Show the packaged experiments. Run one with `feat run experiment=NAME`."
    argparse.ArgumentParser(prog="feat list", description=description).parse_args(arguments)
    known = experiments()
    width = max(map(len, known))
    for name, path in known.items():
        print(f"{name:{width}}  {path.read_text('utf-8').splitlines()[0].removeprefix('# ')}")
    return 0
