"""The `swarm` command. `main` lists the commands; each is imported only when it is used."""
