"""Datasets: recipes, number theory, encodings and the cache. No torch."""
