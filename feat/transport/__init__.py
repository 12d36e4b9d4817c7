"""FEAT: paths between states along a learned transport."""
