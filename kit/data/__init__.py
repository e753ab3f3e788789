"""Datasets: recipes, number theory, encodings and the cache. This package never imports torch."""
