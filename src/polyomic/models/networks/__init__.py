"""Neural-network infrastructure. The networks of all folds and grid points train as one batched stack."""
