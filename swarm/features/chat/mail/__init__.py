"""What `platforms.email` is made of: the two protocols, and reading and writing mail."""
