"""A molecule's conformers, with their free energies and populations."""

from pathlib import Path

from feat.core.stages import Progress
from feat.estimators import verdict as policy
from feat.estimators.estimate import worst
from feat.molecules.chemistry import sdf_records
from feat.questions.base import Answer, Question
from feat.questions.compounds import Compound
from feat.report.conformers import gallery
from feat.report.library import Quantity
from feat.report.wording import plus_minus
from feat.runs.conformers import ConformerJob
from feat.runs.free_energy import usable_device
from feat.runs.runner import run
from feat.storage import write_atomic


class Conformers(Question):
    name, structures = "conformers", "conformers.sdf"
    keys = (*Question.keys, "population", "population_error", "conformer", "torsions", "left_over")

    def answer(self, compound: Compound, folder: Path, progress: Progress) -> Answer:
        state = self.state(compound, folder, self.solvent)
        limits = self.limits
        job = ConformerJob(state=state, device=usable_device(limits.pop("device"), needs_kernel=True), **limits)
        mol = job.mol  # whose bond orders must be known, and better before the run than after it
        result, arrays = run(job, folder, None, progress)
        shared, rows = self.row(compound, state.stand_in.molecule, result), []
        if result.delta_f is None:
            return Answer([shared])
        found, torsions = result.metrics["conformers"], result.metrics["torsions"]
        left_over = max(1 - sum(found["shares"]), 0.0)
        notes = [*shared["notes"], *result.notes]
        notes += [f"{left_over:.1%} of its population is left over, in higher conformers."] * (left_over > 5e-4)
        notes += [f"Its torsions are {', '.join(torsions)}."] * bool(torsions)
        for k, (f, error, share, share_error, chains, degrees) in enumerate(zip(*found.values(), strict=True)):
            doubts = policy.rare_conformer_reasons(chains)
            values = f * self.per_kt, error * self.per_kt, share, share_error, k + 1, " ".join(map(str, degrees))
            row = dict(zip(self.keys, (*values, left_over), strict=True)) | {"notes": [] if k else notes}
            row["verdict"] = worst([result.verdict, policy.judge(doubts)])
            rows.append(shared | row | {"reasons": result.reasons + [doubt.text for doubt in doubts]})
        write_atomic(folder / "conformers.sdf", "".join(sdf_records(mol, arrays["structures"])))
        return Answer(rows, gallery(mol, arrays["structures"]))

    def wording(self) -> Quantity:
        meaning = (
            "These are all conformers within 3 kcal/mol of the lowest. Those that symmetry or a mirror makes equal are "
            "one row, and ΔG and the population count them all."
        )
        columns = {
            "rank": lambda row: str(row["conformer"]),
            "population (%)": lambda row: plus_minus(row["population"], row["population_error"], 100, 2),
            "torsions (°)": lambda row: row["torsions"],
        }
        return Quantity(f"Conformers in {self.where}", "ΔG (kcal/mol)", self.keys, [meaning], columns)
