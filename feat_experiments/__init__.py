"""The benchmark experiments that `feat run experiment=...` offers beside free energies. They use feat as a library."""
