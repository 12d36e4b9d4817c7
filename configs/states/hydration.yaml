vacuum: {solvent: vacuum}
water: {solvent: obc2}
