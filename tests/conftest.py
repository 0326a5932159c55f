"""Being here, this file puts the modules that tests share on sys.path."""
