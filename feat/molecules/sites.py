"""Lone pairs, such as the one that CGenFF puts on a halogen to model its σ-hole.

A virtual site is no free coordinate. So it leaves the System, and its pair energies become terms of the atoms that
place it. The energy of every structure stays the same.
"""

from xml.etree import ElementTree

import numpy as np
import openmm
from openmm import app

from feat.errors import InputError
from feat.molecules.parameters.forces import read_system
from feat.molecules.parameters.tables import SITE_PAIR, SITE_PARAMETERS, UnsupportedForce

_WAY_OUT = "Use a force field without it."


def virtual_sites(system: openmm.System) -> list[int]:
    return [k for k in range(system.getNumParticles()) if system.isVirtualSite(k)]


def _placement(system: openmm.System, index: int) -> tuple[int, int, float]:
    """The atom that a site sits on, the one behind it, and the site's distance beyond the first in nm."""
    site = system.getVirtualSite(index)
    if isinstance(site, openmm.LocalCoordinatesSite):
        atoms, (along, *across) = [site.getParticle(k) for k in range(site.getNumParticles())], site.getLocalPosition()
        origin, axis = (
            {atom: weight for atom, weight in zip(atoms, weights, strict=True) if weight}
            for weights in (site.getOriginWeights(), site.getXWeights())
        )
        if len(origin) == 1 and len(axis) == 2 and origin.keys() < axis.keys() and not any(x._value for x in across):
            (host,), (behind,) = origin, axis.keys() - origin.keys()
            return host, behind, along._value * np.sign(axis[host])
    raise InputError(
        f"Particle {index} is a virtual site of a kind that is not supported. Only a lone pair at a fixed distance "
        f"along a bond is, as on CGenFF's halogens. {_WAY_OUT}"
    )


def without_sites(system: openmm.System, topology: app.Topology) -> tuple[openmm.System, app.Topology]:
    """The same energy, from the atoms alone."""
    sites, total = virtual_sites(system), system.getNumParticles()
    ends = {site: _placement(system, site) for site in sites}
    if sites[0] != (count := total - len(sites)):
        raise InputError(f"The lone pair {sites[0]} comes before some atoms. List all lone pairs last, as CGenFF does.")
    if any(isinstance(force, openmm.GBSAOBCForce | openmm.CustomGBForce) for force in system.getForces()):
        raise InputError(f"Particle {count} is a lone pair with no radius for a solvent. It can only run in vacuum.")
    try:
        tables = read_system(system)
    except UnsupportedForce as reason:
        raise InputError(f"A System with lone pairs cannot also have {reason}. {_WAY_OUT}") from reason

    force = openmm.CustomCompoundBondForce(4, SITE_PAIR)
    for name in SITE_PARAMETERS:
        force.addPerBondParameter(name)
    for site in sites:
        for other in range(site):
            if (coefficients := tables.pairs[other, site, :3]).any():
                first, second = ends[site], ends.get(other, (other, (other + 1) % count, 0.0))
                force.addBond([*first[:2], *second[:2]], [*coefficients, first[2], second[2]])
    system, names = _first_particles(system, count), app.Modeller(topology, [openmm.Vec3(0, 0, 0)] * total)
    system.addForce(force)
    names.delete(list(topology.atoms())[count:])
    return system, names.topology


def _first_particles(system: openmm.System, count: int) -> openmm.System:
    """OpenMM cannot remove a particle, so the later ones and all their terms are cut from the System's XML."""
    root = ElementTree.fromstring(openmm.XmlSerializer.serialize(system))
    for parent in root.iter():
        if parent.tag == "Particles":
            del parent[count:]
        parent[:] = [term for term in parent if all(int(term.get(f"p{k}", 0)) < count for k in range(1, 5))]
    return openmm.XmlSerializer.deserialize(ElementTree.tostring(root, encoding="unicode"))
