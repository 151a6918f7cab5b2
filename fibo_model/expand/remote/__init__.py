"""Writers behind an OpenAI-compatible endpoint."""
