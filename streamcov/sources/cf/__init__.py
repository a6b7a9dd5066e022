"""What the CF conventions, and WRF, say of an array beyond what xarray decodes."""
