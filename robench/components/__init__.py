"""Finding components, and configuring them from text."""
