from celltune.cli import main

main(prog_name="celltune")
