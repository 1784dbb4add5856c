"""What the workers do. Each task takes a study and a callable that sends events, and returns JSON values."""
