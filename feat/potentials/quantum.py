"""Quantum-level energies of a molecule in the gas, from their makers' packages."""

import math
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from feat.constants import BOHR, EV, HARTREE
from feat.core.device import default_dtype
from feat.errors import InputError
from feat.potentials.context import Calculator, OneByOne
from feat.potentials.functions import TorchEnergy

_SLOW = 1e4  # microseconds a structure


@contextmanager
def _loading(name: str, weights: Path | None) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr), default_dtype(torch.float32):
            yield
    except ImportError as error:
        raise InputError(f"{name} needs feat's extra of that name: `pip install '.[{name}]'` ({error}).") from error
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        if weights:
            raise InputError(f"{weights} does not hold weights of {name}: {cause}") from error
        raise InputError(f"Cannot fetch {name}'s weights ({cause}). Name a file of them as `weights`.") from error


def _device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _with_forces(
    model: Callable[[dict[str, Tensor]], dict[str, Tensor]], numbers: list[int], charge: int
) -> TorchEnergy:
    """For a model that gives its own forces, in eV and Å."""

    def energy(x: Tensor) -> Tensor:
        batch = {"coord": 10 * x.detach().float(), "numbers": torch.tensor(numbers).repeat(len(x), 1)}
        batch["charge"] = torch.full((len(x),), float(charge))
        with torch.jit.optimized_execution(False):  # which would compile anew for each size of batch
            found = model({key: value.to(_device()) for key, value in batch.items()})
        work = (10 * found["forces"].detach().cpu() * (x - x.detach())).sum((1, 2))
        return EV * (found["energy"].detach().cpu().double() - work)

    return TorchEnergy(energy)


def aimnet2(numbers: list[int], charge: int, weights: Path | None) -> TorchEnergy:
    """The first member of the ωB97M-D3 ensemble. A `.jpt` file is TorchScript, which is code."""
    with _loading("aimnet2", weights):
        if weights and weights.suffix.lower() == ".jpt":
            script = torch.jit.load(weights, _device())
            if hasattr(script, "models"):
                return _with_forces(next(script.models.children()), numbers, charge)
        from aimnet.calculators import AIMNet2Calculator

        calculator = AIMNet2Calculator(str(weights or "aimnet2"))
    return _with_forces(lambda batch: calculator(batch, forces=True), numbers, charge)


def ani2x(numbers: list[int], charge: int, weights: Path | None) -> TorchEnergy:
    """The whole ensemble, whose members share most of their work."""
    with _loading("ani2x", weights):
        import torchani

        if weights:
            parts = torchani.arch.Assembler()
            parts.set_symbols(torchani.utils.SYMBOLS_2X)
            parts.set_global_cutoff_fn("cosine")
            parts.set_aev_computer(radial="ani2x", angular="ani2x")
            parts.set_atomic_networks(ctor="ani2x")
            parts.set_gsaes_as_self_energies("wb97x-631gd")
            (model := parts.assemble(8)).load_state_dict(torch.load(weights, "cpu", weights_only=True))
        else:
            model = torchani.models.ANI2x()
        model, species = model.requires_grad_(False).to(_device()), torch.tensor(numbers, device=_device())
        atoms = model.energy_shifter.double()(model.species_converter(species[None])).item()
        model.set_enabled("energy_shifter", False)

    def energy(x: Tensor) -> Tensor:
        found = model((species.repeat(len(x), 1), 10 * x.to(species.device, torch.float32)))
        return HARTREE * (found.energies.double().cpu() + atoms)  # type: ignore[no-any-return]

    return TorchEnergy(energy)


class TightBinding(OneByOne):
    """GFN2-xTB. A structure whose electrons do not converge has the energy NaN."""

    cost = _SLOW

    def __init__(self, numbers: list[int], charge: int, weights: Path | None) -> None:
        super().__init__()
        with _loading("gfn2-xtb", None):
            import tblite.interface  # noqa: F401
        self._numbers, self._charge = np.array(numbers), charge
        self._pools = ThreadpoolController()

    def calculator(self) -> Calculator:
        from tblite.exceptions import TBLiteRuntimeError
        from tblite.interface import Calculator

        def calculate(x: np.ndarray) -> tuple[float, np.ndarray]:
            try:  # each starts afresh, so that its energy does not depend on the one before
                own = Calculator("GFN2-xTB", self._numbers, x / BOHR, self._charge)
                own.set("verbosity", 0)
                with self._pools.limit(limits=1, user_api="openmp"):  # the frames are what fills the cores
                    found = own.singlepoint()
            except TBLiteRuntimeError:
                return math.nan, 0 * x
            return HARTREE * float(found["energy"]), -HARTREE / BOHR * found["gradient"]

        return calculate


def is_ase_calculator(potential: object) -> bool:
    return "ase" in sys.modules and hasattr(potential, "get_potential_energy")


class AseEnergy(OneByOne):
    """An ASE calculator. There is only the user's one, so it gets one thread."""

    cost, per_thread = _SLOW, sys.maxsize

    def __init__(self, calculator: Any, numbers: list[int], charge: int) -> None:
        from ase import Atoms

        super().__init__()
        self._atoms = Atoms(numbers, calculator=calculator, info={"charge": charge, "spin": 1})
        self._atoms.set_initial_charges(np.full(len(numbers), charge / len(numbers)))

    def calculator(self) -> Calculator:
        from ase.calculators.calculator import CalculationFailed

        def calculate(x: np.ndarray) -> tuple[float, np.ndarray]:
            self._atoms.set_positions(10 * x)
            try:
                return EV * self._atoms.get_potential_energy(), 10 * EV * self._atoms.get_forces()
            except CalculationFailed:
                return math.nan, 0 * x

        return calculate
