"""The methods that a job can name, with their default settings."""

from feat.methods.base import Method
from feat.methods.mbar import MBAR
from feat.methods.switching import Switching
from feat.methods.transport.method import Transport

METHODS: dict[str, Method] = {
    "transport": Transport(),
    "switching": Switching(),
    "mbar": MBAR(),
}
