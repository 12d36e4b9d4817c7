"""Where the kernel finds things: the sections of a force field's tables, and the slots of its buffers."""

# A table is a tuple (starts, atoms, values, grid). Rows starts[k]:starts[k + 1] of `atoms` (int32) and `values`
# (float32) hold the terms of kind k:
BOND = 0  # i j | length, k, whether it is quartic, the a of a skewed one
ANGLE = 1  # i j k | angle, k, whether it is harmonic in the cosine, the cosine of the angle
SUPPLE_ANGLE = 2  # the same, for those that a change of conformer has to strain
IMPROPER = 3  # i j k l | cos, sin of the rest angle, k:  k (θ − θ0)²
TORSION = 4  # i j k l order | c0, then cos and sin coefficients of orders 1 to 6
CMAP = 5  # i j k l, i j k l, offset into `grid`, size |
PAIR = 6  # i j | c12, c6, Coulomb product, GB product, neck (d0, m0) of i from j, and of j from i, the least far r²
EXCLUDED = 7  # the same, for pairs that only the solvent couples
BORN = 8  # one row per atom | GB self product, offset radius, scaled radius, radius, surface factor, α, β, γ
SOLVENT = 9  # has tanh, has neck, takes the series for negative radii | 1/ε solute, 1/ε solvent, κ, neck cutoff
TORSION_RESTRAINT = 10  # i j k l | cos, sin of the middle, the half width
DISTANCE = 11  # i j | the middle of the restraint, its half width
SITE_PAIR = 12  # i j, k l | c12, c6, Coulomb product, how far beyond i (from j) and k (from l) its two ends lie
KINDS = 13
ATOM_COLUMNS = 10
VALUE_COLUMNS = 13
MAX_ORDER = 6
FAR = 0.2  # the most (scaled radius / r)² of a far pair, whose Born integrals come from a series

# The energy comes in parts, which replicas weight differently. The last "part" is how far outside its restraints a
# replica lies: zero inside. Only trajectories feel a force from it.
STIFF_PART, SUPPLE_PART, SOFT_PART, SOLVENT_PART, OUTSIDE = range(5)
PARTS = 4

# For n atoms, `state` has slots for positions (3n), velocities (3n), inverse Born radii (n) and their slopes (n).
# `sums` has slots for stiff forces (3n), soft forces (3n), Born integrals (n), dE/dB (n), then the energy's parts.
# `cache` has slots for each pair of atoms in a solvent.
STATE_SLOTS = 8
SUM_SLOTS = 8
CACHE_SLOTS = 3

# A replica's `knobs` are a weight for each part, then the step size. For jumps they go on with the parts of its
# energy, and then for each jump the cosine and sine of two turns and the rise in energy that it may have.
STEP, KEPT, JUMPS, JUMP_KNOBS = PARTS, PARTS + 1, 2 * PARTS + 2, 5

ENERGIES_ONLY = -1  # in place of a number of steps
