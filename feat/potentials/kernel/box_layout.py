"""Where the kernel finds things in a periodic box of one solute and its solvent. Energies are in kT, lengths in nm."""

# `pairs` is (solute atoms + sites of a solvent molecule, sites, 3). Its last axis:
DEPTH, PER_SIGMA2, PRODUCT = range(3)  # 4ε, 1/σ², and the Coulomb product

# `numbers` holds what all replicas share.
COULOMB_CUTOFF2, COULOMB_0, COULOMB_2, COULOMB_4 = range(4)  # within the cutoff, 1/r + c0 + c2 r² + c4 r⁴
SWITCH_START2, SWITCH_PER_WIDTH2 = 4, 5  # Lennard-Jones terms fade as r² crosses this range
PRESSURE, TAIL = 6, 7  # the box adds pressure · V + tail / V to the energy
# A step moves each coordinate by its own step size times a velocity whose thermal spread is one.
SOLUTE_STEP, SOLVENT_STEP, TURN_STEP, PISTON_STEP = range(8, 12)
RETAINED, SPEED_LIMIT = 12, 13  # the share of each velocity that the thermostat leaves, and the most that one may be
WATER_HEIGHT, WATER_HALF_WIDTH = 14, 15  # of the H–O–H triangle; zero for a flexible solvent
NUMBERS = 16

# A replica's `knobs` begin as those of `layout`, for the solute's own force field. A row of `windows` holds the first
# three of the following.
FIRST_KNOB = 5
REPULSION, ATTRACTION, SOFTNESS, CHARGE, FLATTENING, EDGE, PISTON = range(FIRST_KNOB, FIRST_KNOB + 7)
KNOBS = PISTON + 1

# `totals` has slots for the virial and for these energies, then for each window its solute–solvent Lennard-Jones energy.
VIRIAL, BULK, COULOMB, REACTION, BARRIERS, WINDOWS = range(6)

INNER_STEPS = 4  # of the forces within a flexible molecule, to one step of those between molecules
