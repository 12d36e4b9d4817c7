"""Physical constants."""

GAS_CONSTANT = 0.00831446261815324  # kJ/(mol K)
KJ_PER_KCAL = 4.184
