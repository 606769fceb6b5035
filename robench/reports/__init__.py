"""Tables and files made from stored verdicts. Nothing here imports torch."""
