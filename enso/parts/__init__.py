"""How a part registers its name, and gets its checked settings."""
