"""NetCDF 3 and 4."""

from pathlib import Path
from typing import Any

import netCDF4
import xarray as xr

from streamcov.errors import InputError
from streamcov.sources.source import Contents


def open_netcdf(path: Path) -> Contents:
    # `open_groups` ignores decode_cf=False, so the decoders are turned off one by one.
    raw: dict[str, Any] = dict.fromkeys(("mask_and_scale", "decode_times", "decode_timedelta", "decode_coords"), False)
    groups = xr.open_groups(path, engine="netcdf4", cache=False, **raw)
    with path.open("rb") as file:
        classic = file.read(3) == b"CDF"
    # The library reads the lost end of a classic file as zeros.
    if classic and path.stat().st_size < groups["/"].nbytes:
        raise InputError(f"{path} is shorter than the data that its header lists. Copy or download it again.")
    for dataset in groups.values():
        for variable in dataset.data_vars.values():
            if variable.dtype.kind == "f":  # cells never written hold this, whether or not an attribute says so
                default = netCDF4.default_fillvals[f"f{variable.dtype.itemsize}"]
                variable.attrs.setdefault("_FillValue", variable.dtype.type(default))
    return Contents({name.strip("/"): dataset for name, dataset in groups.items()})
