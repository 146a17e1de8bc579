"""The step kinds, one to a file. `registry` lists them."""
