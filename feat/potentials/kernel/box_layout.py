"""Where the kernel finds things in a periodic box of one solute and its solvent. Energies are in kT, lengths in nm."""

# `pairs` is (solute atoms + sites of a solvent molecule, sites, 3). Its last axis:
DEPTH, PER_SIGMA2, PRODUCT = range(3)  # 4ε, 1/σ², and the Coulomb product

# `numbers` holds what all replicas share.
COULOMB_CUTOFF2 = 0
COULOMB_0, COULOMB_2, COULOMB_4, COULOMB_6 = range(1, 5)  # within the cutoff, 1/r + c0 + c2 r² + c4 r⁴ + c6 r⁶
SWITCH_START2, SWITCH_PER_WIDTH2 = 5, 6  # Lennard-Jones terms fade as r² crosses this range
PRESSURE, TAIL = 7, 8  # the box adds pressure · V + tail / V to the energy
# A step moves each coordinate by its own step size times a velocity whose thermal spread is one.
SOLUTE_STEP, SOLVENT_STEP, TURN_STEP, PISTON_STEP = range(9, 13)
RETAINED, SPEED_LIMIT = 13, 14  # the share of each velocity that the thermostat leaves, and the most that one may be
WATER_HEIGHT, WATER_HALF_WIDTH = 15, 16  # of the H–O–H triangle; zero for a flexible solvent
SCREENING = 17  # 1 − 1/ε of the solvent
NUMBERS = 18

# A row of `waves` is a wave vector in turns per edge, then a and b: its energy is (a + b · edge) |Σ q exp(i k·x)|².
# Charges are scaled so that their product over r is in kT.
WAVES = 13

# A replica's `knobs` begin as those of `layout`, for the solute's own force field. A row of `windows` holds the first
# three of the following.
FIRST_KNOB = 5
REPULSION, ATTRACTION, SOFTNESS, CHARGE, FLATTENING, EDGE, PISTON = range(FIRST_KNOB, FIRST_KNOB + 7)
KNOBS = PISTON + 1

# `totals` has slots for the virial, and for the energies within the solvent, of the solute's charges with the solvent
# and with themselves, and of the barriers. The structure factors follow, and each window's Lennard-Jones energy.
VIRIAL, BULK, COULOMB, SELF, BARRIERS, FACTORS = range(6)
WINDOWS = FACTORS + 4 * WAVES

INNER_STEPS = 4  # of the forces within a flexible molecule, to one step of those between molecules
