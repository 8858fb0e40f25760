"""Readers for the answers of a review's workers: findings, votes and conclusions."""
