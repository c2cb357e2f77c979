"""The generated stubs of the `tenure.v1` contract."""
