"""How the terminal draws what the engine knows."""
