"""Monte Carlo moves, replica exchange and annealing, and the equilibrium samplers built on them."""
