"""Finding and configuring components: victims, attacks, defenses, metrics, datasets, rankings."""
