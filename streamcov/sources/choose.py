"""Which array of an input is meant, and which of its dimensions are the observations."""

import posixpath

import xarray as xr

from streamcov.errors import InputError
from streamcov.sources.source import TIME_NAMES, holds_times

MEMBERS = {"member", "members", "member_id", "realization", "realisation", "number", "ensemble", "ens"}
SAMPLES = {"sample", "samples", "obs", "observation", "observations", "individual", "individuals"}
SUBJECTS = {"sample", "samples", "individual", "individuals", "cell", "cells"}
GENETIC = {"variant", "variants", "snp", "snps", "gene", "genes"}


def is_time(name: str, coordinate: xr.Variable) -> bool:
    return (
        name.lower() in TIME_NAMES
        or holds_times(coordinate)
        or coordinate.attrs.get("axis") == "T"
        or " since " in str(coordinate.attrs.get("units"))
    )


def _is_time(array: xr.DataArray, dim: str) -> bool:
    along = {str(name): c.variable for name, c in array.coords.items() if c.dims == (dim,)}
    is_dated = any(name.lower() in TIME_NAMES and holds_times(c) for name, c in along.items())
    return is_dated or (is_time(dim, along[dim]) if dim in along else dim.lower() in TIME_NAMES)


def _likely_dims(array: xr.DataArray) -> list[str]:
    dims = [str(dim) for dim in array.dims]
    likely = [dim for dim in dims if _is_time(array, dim) or dim.lower() in MEMBERS | SAMPLES]
    return [dim for dim in likely if array.sizes[dim] > 1] or likely[:1]


def choose_array(groups: dict[str, xr.Dataset], var: str | None, title: str) -> tuple[str, xr.DataArray]:
    """The path and the array that `var` names, or the only one that could be meant."""
    arrays: dict[str, xr.DataArray] = {}
    bounds = set()
    for folder, dataset in groups.items():
        bounds |= {variable.attrs.get("bounds") for variable in dataset.variables.values()}
        arrays |= {posixpath.normpath(posixpath.join(folder, str(name))): a for name, a in dataset.data_vars.items()}
    if var is not None and var.strip("/") in arrays:
        return var.strip("/"), arrays[var.strip("/")]
    choices = [
        name
        for name, array in arrays.items()
        if array.ndim > 1 and array.dtype.kind in "biuf"
        if array.name not in bounds and not name.endswith(("_bnds", "_bounds"))
    ] or list(arrays)
    if not choices:
        raise InputError(f"There is no array in {title}.")
    if var is not None:
        raise InputError(f"There is no variable {var!r} in {title}. Give --var one of: {', '.join(choices)}.")
    choices = [name for name in choices if _likely_dims(arrays[name])] or choices
    if len(choices) > 1:
        raise InputError(f"There are several variables in {title}. Give --var one of: {', '.join(choices)}.")
    return choices[0], arrays[choices[0]]


def choose_observations(array: xr.DataArray, given: tuple[str, ...], transpose: bool) -> tuple[str, ...]:
    """The dimensions of the observations, with time last so that neighbouring rows are neighbours in time."""
    dims = [str(dim) for dim in array.dims]
    sizes = ", ".join(f"{dim} ({size:,})" for dim, size in array.sizes.items())
    if len(dims) < 2 or len(set(dims)) < len(dims):
        raise InputError(
            f"The data need distinct dimensions for observations and variables, but have: {sizes or 'none'}."
        )
    if unknown := [dim for dim in given if dim not in dims]:
        raise InputError(f"There is no dimension {unknown[0]!r}. Give --dim one of: {sizes}.")
    if len(set(given)) == len(dims):
        raise InputError(f"--dim names every dimension, which leaves no variables. The data have: {sizes}.")
    chosen = given or (dims[-1:] if transpose else _likely_dims(array) or dims[:1])
    if not given and len(chosen) > 1:
        raise InputError(
            f"The observations could be {' or '.join(chosen)}. Give --dim one of them, or several to pool them."
        )
    return tuple(sorted((dim for dim in dims if dim in chosen), key=lambda dim: _is_time(array, dim)))


def is_ordered(array: xr.DataArray, observation_dims: tuple[str, ...]) -> bool | None:
    """True along time; False for ensemble members, samples and cells; None where the dimensions do not say."""
    if any(_is_time(array, dim) for dim in observation_dims):
        return True
    names = {str(dim).lower() for dim in array.dims}
    observations = {dim.lower() for dim in observation_dims}
    return False if observations <= MEMBERS | SUBJECTS or (names - observations) & GENETIC else None
