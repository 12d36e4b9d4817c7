"""The free-energy methods: transport, switching and MBAR, and the choice between them."""
