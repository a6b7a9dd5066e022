"""OUT/results.zarr: the groups `variables`, `band` and `graph`."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr

from streamcov.prepared.variables import EMPTY, STATUSES, Variables
from streamcov.sources.source import Source
from streamcov.storage import copy, for_zarr
from streamcov.summary import Summary

STORE = "results.zarr"
LONG_NAMES = {  # of the arrays in the group variables
    "mean": "mean of the prepared values",
    "variance": "variance of the prepared values, with the divisor n",
    "count": "number of observations present",
    "status": "whether the variable was used",
    "degree": "number of edges",
    "rejected_degree": "number of pairs that reach the threshold and are no edges",
    "mean_edge_length": "mean length of the edges",
    "area": "share of the usable area",
    "area_weighted_degree": "share of the usable area that the cell has edges to",
}
INPUT_UNITS = "input_units"  # an attribute of that group
ESTIMATE_ARRAYS = ("i", "j", "estimate", "correlation", "count")  # in the group band


def write_group(folder: Path, name: str, dataset: xr.Dataset) -> None:
    dataset.to_zarr(for_zarr(folder / STORE), group=name, mode="a", zarr_format=3, consolidated=False)


def consolidate(folder: Path) -> None:
    """xarray warns of a store without consolidated metadata, and Zarr of one with."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")
        zarr.consolidate_metadata(for_zarr(folder / STORE))


def read_group(folder: Path, name: str) -> xr.Dataset:
    """Without the band's estimate."""
    dropped = ESTIMATE_ARRAYS if name == "band" else ()
    return xr.open_zarr(for_zarr(folder / STORE), group=name, chunks=None, drop_variables=dropped).load()


def read_variables(folder: Path, summary: Summary) -> xr.Dataset:
    """With long names, and units where they are known."""
    dataset, steps = read_group(folder, "variables"), summary.preparation
    own = dataset.attrs.pop(INPUT_UNITS, None)
    if steps.standardize or steps.method == "spearman":
        own = "1"
    units = {"mean": own, "variance": own and _squared(own), "area": "1", "area_weighted_degree": "1"}
    units["mean_edge_length"] = summary.graph.unit if summary.graph else None
    for name in LONG_NAMES.keys() & dataset.data_vars:
        dataset[name].attrs |= described(LONG_NAMES[name], units.get(name))
    return dataset


def described(long_name: str, units: str | None) -> dict[str, str]:
    """The attributes by which the CF conventions, and xarray's plots, know what an array holds."""
    return {"long_name": long_name, "units": units} if units else {"long_name": long_name}


def _squared(units: str) -> str:
    if units == "1":
        return units
    return f"{units}^2" if units.isidentifier() and not units[-1].isdigit() else f"({units})^2"


def _input_units(source: Source) -> str | None:
    """If all fields have the same. Dates have none that could be squared."""
    found = {source.meaning.get(f"units of {name}", "") for name in source.var}
    return found.pop() if len(found) == 1 and " since " not in min(found) else None


def read_attributes(folder: Path, name: str) -> dict[str, Any]:
    return dict(zarr.open_group(for_zarr(folder / STORE), path=name, mode="r").attrs)


def _stored_name(name: Any) -> str:
    name = str(name).replace("/", "_")
    return f"{name}_" if name in LONG_NAMES else name


def _stored_label(label: xr.Variable) -> xr.Variable:
    """Built afresh, since the input's encoding could pack or truncate the values."""
    values = np.asarray(label.values)
    attrs = {key: text for key, text in label.attrs.items() if isinstance(text, str) and key != "bounds"}
    if values.dtype.kind in "USTO" and not hasattr(values.flat[0], "calendar"):
        texts = [v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values.flat]
        values = np.array(texts, object).reshape(values.shape)
    stored = xr.Variable([_stored_name(dim) for dim in label.dims], values, attrs)
    try:
        xr.decode_cf(xr.Dataset({"label": stored}))
    except ValueError:  # such as "months since": with these units, xarray would not open the result
        stored.attrs["original_units"] = stored.attrs.pop("units")
    return stored


def labelled(source: Source, columns: dict[str, Any]) -> xr.Dataset:
    """Values by position, on the input's dimensions and coordinates as a result stores them."""
    dims, shape = [_stored_name(dim) for dim in source.variable_dims], source.shape(source.variable_dims)
    labels = {_stored_name(name): _stored_label(label) for name, label in source.labels().items()}
    return xr.Dataset({name: (dims, column.reshape(shape)) for name, column in columns.items()}, labels)


def write_variables(folder: Path, source: Source, variables: Variables, maps: dict[str, Any]) -> None:
    status = variables.status
    with np.errstate(over="ignore"):
        variance = variables.deviation() ** 2
    columns: dict[str, Any] = {
        "mean": variables.mean,
        "variance": np.where(status == EMPTY, np.nan, variance),
        "count": variables.records["count"],
        "status": status,
        **maps,
    }
    dataset = labelled(source, columns)
    dataset["status"].attrs = {"flag_values": list(range(len(STATUSES))), "flag_meanings": " ".join(STATUSES)}
    units = _input_units(source)
    write_group(folder, "variables", dataset.assign_attrs({INPUT_UNITS: units} if units else {}))


def copy_with_graph(source: Path, folder: Path, curves: xr.Dataset, maps: dict[str, Any]) -> None:
    """The store in `source`, with another graph's curves and per-variable columns."""
    variables = read_group(source, "variables").drop_encoding()
    for name, column in maps.items():
        variables[name] = variables[name].copy(data=column.reshape(variables[name].shape))
    write_group(folder, "variables", variables)
    write_group(folder, "graph", curves)
    if (source / STORE / "band").exists():
        copy(source / STORE / "band", folder / STORE / "band")
