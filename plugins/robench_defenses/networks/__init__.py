"""The networks of the learnt defenses, and their training losses."""
