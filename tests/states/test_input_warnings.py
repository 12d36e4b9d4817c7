import math

import pytest

import feat
from feat.states import input_warnings
from tests.examples import state, window


def remarks(**settings):
    found = state("dipeptide", **settings)
    return input_warnings.notes(found.molecule, found.temperature, found.region)


def test_a_sound_state_is_only_said_back():
    assert remarks() == []
    region = [*window("phi", 0, -120), {"distance": [5, 17], "nm": [0.3, math.inf]}]
    (said,) = remarks(region=region + window([4, 8, 6, 7], 90, 270))  # the last is an improper
    assert "ACE1:C–ALA2:N–ALA2:CA–ALA2:C from 0° up to 240°; ACE1:O–NME3:H from 0.3 to" in said


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"region": window([5, 7, 9, 15], 0, 120)}, "[4, 6, 8, 14] is one"),
        ({"region": window("phi", 0, 2.09)}, "not radians"),
        ({"temperature": 25}, "not °C"),
    ],
)
def test_likely_slips_are_named(settings, text):
    assert text in remarks(**settings)[-1]


@pytest.mark.parametrize(("nm", "text"), [([0, 2.7], "excludes nothing"), ([2.7, 10], "excludes everything")])
def test_angstroms_are_refused(nm, text):
    with pytest.raises(feat.InputError, match=f"{text}.*not Å"):
        state("dipeptide", region=[{"distance": [5, 17], "nm": nm}])
