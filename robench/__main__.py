from robench.cli import main

main(prog_name="robench")
